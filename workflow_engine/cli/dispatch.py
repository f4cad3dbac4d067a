"""Runs the command that was asked for, and words its refusal."""

import os
import sys

import click

from workflow_engine.cli import exits
from workflow_engine.cli.commands import wfe
from workflow_engine.cli.terminal import OutputError, flush, prepare_streams, print_json, say
from workflow_engine.core.errors import WorkflowError, invalid_argument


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
