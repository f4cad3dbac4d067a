"""The commands that read runs."""

from typing import Any

import click

from workflow_engine.cli.shared import (
    asynchronous,
    json_option,
    new_engine,
    run_id_argument,
)
from workflow_engine.cli.terminal import print_json, say, show
from workflow_engine.core.errors import invalid_argument
lazy from workflow_engine.cli import views, wording
lazy from workflow_engine.cli.following import conclude, follow
lazy from workflow_engine.client import reports
lazy from workflow_engine.client.filters import RunFilter, find_runs


@click.command()
@run_id_argument
@json_option
@asynchronous
async def watch(run_id: str, as_json: bool) -> int:
    """Follow a run to its end. Ctrl-C leaves it going."""
    async with new_engine() as engine:
        return await follow(await engine.attach(run_id), as_json)


@click.command()
@run_id_argument
@click.option("--wait", is_flag=True, help="Wait for the run to end.")
@json_option
@asynchronous
async def result(run_id: str, wait: bool, as_json: bool) -> int:
    """Print a run's result, and exit as `wfe run` would."""
    async with new_engine() as engine:
        run = await engine.attach(run_id)
        if not wait and not (summary := await run.status()).settled:
            raise invalid_argument(f"run {run_id} is still {summary.status}; add --wait")
        return await conclude(run, as_json)


@click.command()
@run_id_argument
@json_option
@asynchronous
async def events(run_id: str, as_json: bool) -> None:
    """Print a run's events so far, one a line."""
    async with new_engine() as engine:
        run = await engine.attach(run_id)
        async for event in run.events(follow=False):
            if as_json:
                print_json(event.to_json())
            else:
                show(f"{wording.moment(event.time)}  {wording.event_line(event)}")


@click.command("show")
@run_id_argument
@click.argument("seq", type=int, required=False)
@click.option("--failed", is_flag=True, help="Only the calls that failed or exited with an error.")
@json_option
@asynchronous
async def show_run(run_id: str, seq: int | None, failed: bool, as_json: bool) -> None:
    """Show a run's summary and calls, or one call's prompt, transcript and answer."""
    async with new_engine() as engine:
        if seq is not None:
            views.print_call(await reports.report_call(engine, run_id, seq), as_json)
            return
        report = await reports.report_run(engine, run_id)
    if failed:
        report.calls, report.pending = [call for call in report.calls if call.problem], []
        report.by_phase = report.by_model = []
    print_json(report.to_json()) if as_json else views.print_run(report)


@click.command("list")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="0 for all.")
@click.option("--name", metavar="TEXT", help="Part of the workflow's name.")
@click.option("--status", metavar="A,B", help="Statuses, or `failed` for any error or failure.")
@click.option("--since", metavar="WHEN", help="An age such as 2d, or a date such as 2027-01-31.")
@click.option("--parent", metavar="ID", help="A run, schedule:NAME, or what --parent was given.")
@json_option
@asynchronous
async def list_runs(limit: int, as_json: bool, **filters: str | None) -> None:
    """List runs, newest first."""
    runs: list[Any] = []
    async with new_engine() as engine:
        async for run in find_runs(engine, RunFilter(**filters)):
            if len(runs) == limit > 0:
                say(f"These are the newest {limit}; --limit 0 lists all.")
                break
            runs.append(run)
    if as_json:
        print_json([run.to_json() for run in runs])
    elif runs:
        views.print_runs(runs)
    elif any(filters.values()):
        say("No run matches.")
    else:
        say("No runs yet. Start one with `wfe run SCRIPT`.")


COMMANDS = [watch, result, events, show_run, list_runs]
