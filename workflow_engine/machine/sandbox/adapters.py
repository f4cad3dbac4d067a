"""Finds the first way of enforcing a policy that works on this machine."""

import asyncio
import logging
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Protocol

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.settings import SandboxChoice
from workflow_engine.machine.programs import find_or_install
from workflow_engine.machine.sandbox.bubblewrap import Bubblewrap
from workflow_engine.machine.sandbox.policy import Policy, SandboxedCommand
from workflow_engine.machine.sandbox.seatbelt import Seatbelt
from workflow_engine.machine.sandbox.toolchains import SYSTEM_FOLDERS
lazy from workflow_engine.machine.sandbox.landlock import Landlock

logger = logging.getLogger(__name__)

_PROBE_SECONDS = 30
_INSTALL_SECONDS = 120
_probing = threading.Lock()


class Adapter(Protocol):
    name: str

    def wrap(self, argv: Sequence[str], policy: Policy) -> AbstractContextManager[SandboxedCommand]:
        """Returns how to run `argv` under `policy`, from any working directory."""


def find_adapter(choice: SandboxChoice) -> Adapter:
    """Returns a working adapter, or raises. The first call blocks, and may install bubblewrap."""
    with _probing:
        found = _first_working(choice)
    if isinstance(found, str):
        raise WorkflowError(ErrorCode.SETTINGS_INVALID, found)
    return found


@cache
def _first_working(choice: SandboxChoice) -> Adapter | str:
    """Returns the adapter, or else the message that says why there is none."""
    usual = ["sandbox-exec"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
    faults = []
    for name in usual if choice == "auto" else [choice]:
        try:
            return _probe(_MAKERS[name]())
        except (OSError, WorkflowError, subprocess.SubprocessError) as error:
            faults.append(f"{name}: {str(error).rstrip('.') or 'timed out'}")
    fix = (
        "Allow user namespaces for bubblewrap, or use Linux 6.2 or later with Landlock on"
        if choice == "auto"
        else 'Set `sandbox` to "auto" to try the others'
    )
    return (
        f"--allow shell needs a sandbox, and none works here ({'; '.join(faults)}). "
        f"{fix}; or pass --allow host to run commands with no sandbox"
    )


def _probe(adapter: Adapter) -> Adapter:
    real = {path: path.resolve() for path in SYSTEM_FOLDERS if path.exists()}
    links = {name: path for name, path in real.items() if name != path}
    policy = Policy(Path("/usr"), False, dict.fromkeys(real.values(), "read"), links)
    with adapter.wrap(["/bin/sh", "-c", ":"], policy) as launch:
        done = subprocess.run(
            launch.argv,
            pass_fds=launch.fds,
            cwd="/",
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
        )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(said or f"it exited with {done.returncode}")
    return adapter


def _bubblewrap() -> Adapter:
    _require("linux")
    finding = find_or_install(["bwrap"], "bubblewrap>=0.8", logger.warning)
    with ThreadPoolExecutor(1) as thread:  # The caller's thread may have a running loop.
        program = thread.submit(asyncio.run, asyncio.wait_for(finding, _INSTALL_SECONDS)).result()
    return Bubblewrap(program)


def _landlock() -> Adapter:
    _require("linux")
    return Landlock()


def _seatbelt() -> Adapter:
    _require("darwin")
    return Seatbelt()


def _require(platform: str) -> None:
    if sys.platform != platform:
        raise OSError(f"it does not exist on {sys.platform}")


_MAKERS: dict[str, Callable[[], Adapter]] = {
    "bubblewrap": _bubblewrap,
    "landlock": _landlock,
    "sandbox-exec": _seatbelt,
}
