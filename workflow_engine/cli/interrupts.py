"""What Ctrl-C does before a command is under way. An ignored SIGINT stays ignored."""

import os
import signal

from workflow_engine.cli import exits


def exit_at_ctrl_c() -> None:
    """Makes Ctrl-C exit at once. Python drops a `KeyboardInterrupt` at some points of an import."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _exit)


def raise_at_ctrl_c() -> None:
    """Puts Python's own handler back, for a command that has something to clean up."""
    if signal.getsignal(signal.SIGINT) is _exit:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _exit(*_: object) -> None:
    os._exit(exits.CANCELLED)
