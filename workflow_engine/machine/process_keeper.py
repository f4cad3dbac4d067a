"""Keeps the list of this process's trees, and sees that each one ends."""

import atexit
import secrets
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor

from workflow_engine.machine import process_trees


class TreeKeeper:
    """Kills trees on request, and tells a watchdog of them in case this process dies first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._living: dict[str, int | None] = {}
        self._doomed: dict[str, int | None] = {}
        self._watchdog: subprocess.Popen[bytes] | None = None
        # A sweep looks at every process on the machine, so one serves all the trees that wait.
        self._sweeper = ThreadPoolExecutor(1, thread_name_prefix="tree-sweeper")
        atexit.register(self._dismiss_watchdog)

    def new_mark(self) -> str:
        """The name of a variable to put in a command's environment before it starts."""
        mark = f"PROCESS_TREE_{secrets.token_hex(8).upper()}"
        self.keep(mark, None)
        return mark

    def keep(self, mark: str, session: int | None) -> None:
        with self._lock:
            self._living[mark] = session
            self._tell(_entry(mark, session))

    def kill(self, mark: str) -> Future[None]:
        with self._lock:
            self._doomed[mark] = self._living.pop(mark)
        return self._sweeper.submit(self._sweep)

    def _sweep(self) -> None:
        with self._lock:
            doomed, self._doomed = self._doomed, {}
            other_sessions = set(self._living.values())
        if doomed:
            process_trees.kill_trees(doomed, other_sessions)
            with self._lock:
                self._tell("".join(f"-{mark}\n" for mark in doomed))

    def _tell(self, lines: str) -> None:
        if self._watchdog is None or self._watchdog.poll() is not None:
            self._dismiss_watchdog()
            self._watchdog = _start_watchdog()
            lines = "".join(_entry(*tree) for tree in (self._living | self._doomed).items())
        assert self._watchdog.stdin
        self._watchdog.stdin.write(lines.encode())
        self._watchdog.stdin.flush()

    def _dismiss_watchdog(self) -> None:
        if self._watchdog:
            self._watchdog.communicate()
            self._watchdog = None


def _entry(mark: str, session: int | None) -> str:
    return f"+{mark} {session or ''}\n"


def _start_watchdog() -> subprocess.Popen[bytes]:
    # In a session of its own, it outlives a signal sent to this process's whole group.
    return subprocess.Popen(
        [sys.executable, "-P", process_trees.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )
