"""Runs the command that was asked for, and words its refusal."""

import os
import sys

import click

from workflow_engine.cli import (
    exits,
    export,
    fleet,
    operating,
    reading,
    schedules,
    servers,
    starting,
)
from workflow_engine.cli.terminal import OutputError, flush, prepare_streams, print_json, say
from workflow_engine.core.errors import WorkflowError, invalid_argument


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="workflow-engine")
def wfe() -> None:
    """Run JavaScript workflows that fan subagents out over Celery and Redis.

    With no WFE_REDIS_URL, a Redis and a worker start and stop by themselves.
    """


for _group in (starting, reading, export, operating, schedules, fleet, servers):
    for _command in _group.COMMANDS:
        wfe.add_command(_command)


def dispatch() -> int:
    prepare_streams()
    try:
        exit_code = _run_command()
        flush()
    except OutputError as error:
        if isinstance(error.__cause__, BrokenPipeError):
            return exits.PIPE_CLOSED
        say(f"wfe: cannot write the output: {error}. `wfe result RUN` prints a result again")
        return exits.ERROR
    return exit_code


def _run_command() -> int:
    try:
        _check_current_directory()
        return int(wfe.main(prog_name="wfe", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return exits.REFUSED
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "wfe"
        return _refuse(invalid_argument(f"{error.format_message()} See `{command} --help`."))
    except WorkflowError as error:
        return _refuse(error)
    except click.Abort:
        return exits.CANCELLED


def _check_current_directory() -> None:
    try:
        os.getcwd()  # noqa: PTH109 (pathlib is slow to import)
    except FileNotFoundError:
        raise invalid_argument("the current directory no longer exists; cd to another") from None


def _refuse(error: WorkflowError) -> int:
    if "--json" in sys.argv:
        print_json({"errorCode": error.code, "error": error.message})
    else:
        say(f"wfe: {error.message}")
    return exits.REFUSED
