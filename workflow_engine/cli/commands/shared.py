"""What several commands have in common."""

from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])

file_type = click.Path(path_type=Path, readable=False)
run_id_argument = click.argument("run_id", metavar="RUN")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def add(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


terms_options = _together(
    click.option("--provider", help="Who runs the subagents: model, echo, …"),
    click.option("--model", help="An alias, vendor:model, or local."),
    click.option("--force-model", metavar="MODEL", help="Send every call to this model."),
    click.option("--workspace", metavar="W", help="A folder, a git URL[#REF], or none."),
    click.option("--branch", help="Go on from this branch, and fast-forward it."),
    click.option(
        "--allow", metavar="RIGHTS", help="Beyond reading: any of write, shell, network and host."
    ),
    click.option("--pool", help="The workers that serve the calls."),
    click.option(
        "--budget", type=click.IntRange(1), metavar="TOKENS", help="Of output, for a run."
    ),
    click.option("--max-cost", type=click.FloatRange(0, min_open=True), metavar="USD"),
    click.option("--max-concurrent-agents", type=click.IntRange(0), metavar="N"),
    click.option("--max-total-agents", type=click.IntRange(1), metavar="N"),
)
run_options = _together(
    click.option("--args", metavar="JSON", help="The script's args."),
    click.option("--args-file", type=file_type, help="A JSON file that holds the args."),
    click.option("--meta", metavar="JSON", help="By default, taken from the file."),
    terms_options,
    click.option("--dry-run", is_flag=True, help="Answer every call with a placeholder."),
    click.option("--key", help="A second start with this key gives the first run."),
    click.option("--detach", is_flag=True, help="Print the run's id, and leave it going."),
    json_option,
)


def wait_for(work: Coroutine[Any, Any, int | None]) -> int | None:
    import asyncio

    return asyncio.run(work)
