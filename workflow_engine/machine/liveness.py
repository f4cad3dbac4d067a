"""Names this process, so that another on the same machine can tell for sure when it has died."""

import os
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil


def this_process() -> str:
    return f"{os.getpid()} {_machine()}"


def has_died(process: str) -> bool:
    """Returns False for a process on another machine, of which nothing can be known here."""
    pid, _, machine = process.partition(" ")
    if machine != _machine():
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        return False
    with suppress(psutil.Error, OSError, SystemError):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return False


@cache
def _machine() -> str:
    """Returns what two processes share only if a pid means the same to both."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').readlink()}"
    return f"{socket.gethostname()} {psutil.boot_time()}"
