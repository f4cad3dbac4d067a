"""The entry point: whatever goes wrong, the user gets one message and an exit code."""

import gc
import sys

from workflow_engine.cli import exits
from workflow_engine.cli.interrupts import exit_at_ctrl_c
lazy from workflow_engine.cli.dispatch import dispatch


def main() -> None:
    exit_at_ctrl_c()
    gc.set_threshold(50_000)  # by default, collecting takes a tenth of start-up
    try:
        exit_code = dispatch()
    except KeyboardInterrupt:
        exit_code = exits.CANCELLED
    gc.freeze()  # and as long again at exit
    sys.exit(exit_code)
