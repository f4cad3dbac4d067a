"""The entry point: whatever goes wrong, the user gets one message and an exit code."""

import gc
import logging
import os
import sys

import click

from workflow_engine.cli import exits
from workflow_engine.cli.commands import wfe
from workflow_engine.cli.terminal import print_json, say
from workflow_engine.core.errors import ErrorCode, WorkflowError


def main() -> None:
    gc.set_threshold(50_000)  # by default, collecting takes a tenth of start-up
    logging.basicConfig(format="%(message)s")
    try:
        exit_code = _dispatch()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        exit_code = exits.PIPE_CLOSED
    gc.freeze()  # and as long again at exit
    sys.exit(exit_code)


def _dispatch() -> int:
    try:
        return int(wfe.main(prog_name="wfe", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return exits.REFUSED
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "wfe"
        message = f"{error.format_message()} See `{command} --help`."
        return _refuse(WorkflowError(ErrorCode.INVALID_ARGUMENT, message))
    except WorkflowError as error:
        return _refuse(error)
    except click.Abort:
        return exits.CANCELLED


def _refuse(error: WorkflowError) -> int:
    if "--json" in sys.argv:
        print_json({"errorCode": error.code, "error": error.message})
    else:
        say(f"wfe: {error.message}")
    return exits.REFUSED
