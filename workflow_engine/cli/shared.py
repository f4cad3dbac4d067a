"""What the commands share: flags made from the run options, and the engine.

Commands import the engine only when they run, so that `wfe --help` is instant.
"""

from collections.abc import Callable, Collection, Coroutine
from functools import wraps
from pathlib import Path
from typing import Any, cast, get_args
lazy import asyncio

import click

from workflow_engine.cli.args import FORMATS, STDIN, parse_args, parse_json, read_args
from workflow_engine.cli.interrupts import raise_at_ctrl_c
from workflow_engine.core.errors import ErrorCode, invalid_argument
from workflow_engine.core.options import Option, StartOptions
lazy from workflow_engine.api import Engine
lazy from workflow_engine.client.catalog import Catalog
lazy from workflow_engine.core.limits import Limits

Flags = dict[str, Any]

_LIMITS = ("max_concurrent_agents", "max_total_agents")  # a flag may also raise these

file_type = click.Path(path_type=Path, readable=False)
run_id_argument = click.argument("run_id", metavar="RUN")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_args_file_option = click.option(
    "--args-file",
    type=file_type,
    help="The args as a JSON, JSONL, CSV or TSV file, or - for stdin.",
)
_args_format_option = click.option(
    "--args-format",
    type=click.Choice(FORMATS),
    help="That file's format, if its name does not say.",
)


def flags_of(options: type, without: Collection[str] = ()) -> Callable[[Any], Any]:
    """Returns a decorator that gives a command the flags of `RunDefaults` or `StartOptions`."""

    def add(command: Any) -> Any:
        for name, annotation in reversed(options.__annotations__.items()):
            if name == "args":
                command = _args_file_option(_args_format_option(command))
            kind, option = get_args(annotation)
            if option.flag and name not in without:
                is_repeated = name == "workspace" and options is StartOptions
                command = _flag(name, {kind, *get_args(kind)}, option, is_repeated)(command)
        return command

    return add


def _flag(name: str, types: set[object], option: Option, is_repeated: bool) -> Callable[[Any], Any]:
    flag, _, metavar = str(option.flag).partition(" ")
    kind = click.IntRange(option.rules["ge"]) if int in types else float if float in types else None
    if "/" in flag:  # A switch with an opposite is None if neither is given.
        return click.option(flag, name, default=None, help=option.description)
    return click.option(
        flag,
        name,
        type=kind,
        is_flag=not metavar,
        metavar=metavar or None,
        multiple=is_repeated,
        help=option.description + " Repeat it for many." * is_repeated,
    )


def asynchronous(command: Callable[..., Coroutine[Any, Any, int | None]]) -> Callable[..., Any]:
    @wraps(command)
    def run(**arguments: Any) -> int | None:
        with asyncio.Runner() as runner:
            raise_at_ctrl_c()  # which the runner turns into cancelling the command
            return runner.run(command(**arguments))

    return run


def new_engine(flags: Flags | None = None) -> Engine:
    return Engine(**{name: flags[name] for name in _LIMITS} if flags else {})


def options_from(flags: Flags, limits: Limits, file: Path | None = None) -> StartOptions:
    """Returns the run options that the flags stand for. The engine checks them."""
    options = {
        name: value for name, value in flags.items() if value is not None and name not in _LIMITS
    }
    for name in options.keys() & {"allow", "webhook_on"}:
        options[name] = options[name].replace(",", " ").split()
    if isinstance(given := options.get("workspace"), tuple):
        del options["workspace"]
        if given:
            options |= {"workspaces": list(given)} if given[1:] else {"workspace": given[0]}
    if "meta" in options:
        options["meta"] = parse_json(
            options["meta"], "invalid meta: --meta", ErrorCode.META_INVALID
        )
    args_format = options.pop("args_format", None)
    if args_file := options.pop("args_file", None):
        if "args" in options:
            raise invalid_argument("give --args or --args-file, not both")
        max_bytes = limits.sized_for(limits.max_total_agents).max_value_bytes
        options["args"] = read_args(args_file, args_format, max_bytes)
        options["inputs"] = [] if args_file == STDIN else [args_file]
    elif args_format:
        raise invalid_argument("--args-format goes with --args-file")
    elif "args" in options:
        options["args"] = parse_args(options["args"])
    return cast(StartOptions, options | ({"file": file} if file else {}))


def find_script(engine: Engine, name: str) -> tuple[str, Path]:
    """Returns the text and the path of a file or a saved workflow."""
    return Catalog(engine.settings.limits).find(name)
