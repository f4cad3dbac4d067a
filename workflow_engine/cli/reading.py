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


@click.command()
@run_id_argument
@json_option
@asynchronous
async def watch(run_id: str, as_json: bool) -> int:
    """Follow a run to its end. Ctrl-C leaves it going."""
    from workflow_engine.cli.following import follow

    async with new_engine() as engine:
        return await follow(await engine.attach(run_id), as_json)


@click.command()
@run_id_argument
@click.option("--wait", is_flag=True, help="Wait for the run to end.")
@json_option
@asynchronous
async def result(run_id: str, wait: bool, as_json: bool) -> int:
    """Print a run's result, and exit as `wfe run` would."""
    from workflow_engine.cli.following import conclude

    async with new_engine() as engine:
        run = await engine.attach(run_id)
        if not wait and not (summary := await run.status()).settled:
            raise invalid_argument(f"run {run_id} is still {summary.status}; add --wait")
        return conclude(await run.result(), as_json)


@click.command()
@run_id_argument
@json_option
@asynchronous
async def events(run_id: str, as_json: bool) -> None:
    """Print a run's events so far, one a line."""
    from workflow_engine.cli import wording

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
@json_option
@asynchronous
async def show_run(run_id: str, seq: int | None, as_json: bool) -> None:
    """Show a run's calls, or one call's prompt, transcript and answer."""
    from workflow_engine.cli import views
    from workflow_engine.client import reports

    async with new_engine() as engine:
        if seq is not None:
            views.print_call(await reports.report_call(engine, run_id, seq), as_json)
            return
        report = await reports.report_run(engine, run_id)
    print_json(report.to_json()) if as_json else views.print_run(report)


@click.command("list")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="0 for all.")
@json_option
@asynchronous
async def list_runs(limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    from workflow_engine.cli import views

    runs: list[Any] = []
    async with new_engine() as engine:
        async for run in engine.runs():
            if len(runs) == limit > 0:
                say(f"These are the newest {limit}; --limit 0 lists all.")
                break
            runs.append(run)
    print_json([run.to_json() for run in runs]) if as_json else views.print_runs(runs)


COMMANDS = [watch, result, events, show_run, list_runs]
