"""Commands that read runs."""

import click

from workflow_engine.cli.commands.shared import (
    json_option,
    run_id_argument,
    wait_for,
)


@click.command()
@run_id_argument
@json_option
def watch(run_id: str, as_json: bool) -> int | None:
    """Follow a run to its end. Ctrl-C leaves it going."""
    from workflow_engine.cli import following

    return wait_for(following.watch(run_id, as_json))


@click.command()
@run_id_argument
@click.option("--wait", is_flag=True, help="Wait for the run to end.")
@json_option
def result(run_id: str, wait: bool, as_json: bool) -> int | None:
    """Print a run's result, and exit as `wfe run` would."""
    from workflow_engine.cli import following

    return wait_for(following.result(run_id, wait, as_json))


@click.command()
@run_id_argument
@json_option
def events(run_id: str, as_json: bool) -> int | None:
    """Print a run's events so far, one a line."""
    from workflow_engine.cli import reading

    return wait_for(reading.events(run_id, as_json))


@click.command()
@run_id_argument
@click.argument("seq", type=int, required=False)
@json_option
def show(run_id: str, seq: int | None, as_json: bool) -> int | None:
    """Show a run's calls, or one call's prompt, transcript and answer."""
    from workflow_engine.cli import reading

    if seq is None:
        return wait_for(reading.show_run(run_id, as_json))
    return wait_for(reading.show_call(run_id, seq, as_json))


@click.command("list")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="0 for all.")
@json_option
def list_runs(limit: int, as_json: bool) -> int | None:
    """List runs, newest first."""
    from workflow_engine.cli import reading

    return wait_for(reading.list_runs(limit, as_json))


COMMANDS = [watch, result, events, show, list_runs]
