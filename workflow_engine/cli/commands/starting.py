"""Commands that start a run, or look at scripts."""

from pathlib import Path
from typing import Any

import click

from workflow_engine.cli.commands.shared import (
    file_type,
    json_option,
    run_id_argument,
    run_options,
    wait_for,
)


@click.command()
@click.argument("script", metavar="SCRIPT|NAME")
@run_options
def run(script: str, **flags: Any) -> int | None:
    """Run a script, or a saved workflow by name. Ctrl-C cancels it.

    Exit codes: 0 completed; 3 completed, but agents failed or items were dropped; 1 error;
    2 refused before a run existed; 130 cancelled.
    """
    _start_worker_early()
    from workflow_engine.cli import starting

    return wait_for(starting.run(script, starting.Flags(**flags)))


@click.command()
@run_id_argument
@click.option("--script", type=file_type, help="An edited script.")
@click.option("--force", is_flag=True, help="Go on in a folder that has changed.")
@run_options
def resume(run_id: str, script: Path | None, force: bool, **flags: Any) -> int | None:
    """Start a new run that reuses the results of an earlier one."""
    _start_worker_early()
    from workflow_engine.cli import starting

    return wait_for(starting.resume(run_id, script, force, starting.Flags(**flags)))


@click.command()
@click.argument("script", metavar="SCRIPT|NAME")
@click.option("--provider")
@click.option("--force-model", metavar="MODEL")
@json_option
def check(script: str, provider: str | None, force_model: str | None, as_json: bool) -> int | None:
    """Find a script's faults, spending nothing."""
    from workflow_engine.cli import scripts

    return wait_for(scripts.check(script, provider, force_model, as_json))


@click.command()
@json_option
def workflows(as_json: bool) -> None:
    """List the saved workflows."""
    from workflow_engine.cli import scripts

    scripts.list_workflows(as_json)


def _start_worker_early() -> None:
    from workflow_engine.embedded.worker_process import start_early

    start_early()


COMMANDS = [run, resume, check, workflows]
