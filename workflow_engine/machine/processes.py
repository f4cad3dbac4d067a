"""Runs other programs so that nothing they start outlives them."""

import asyncio
import atexit
import math
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from workflow_engine.machine import process_trees
from workflow_engine.machine.process_pipes import Capture, Lines, Pipes

_RELIST_SECONDS = 1
_PID_REUSE_SECONDS = 10  # Ids come round again only after 32,768 processes or more.


class _Listing(NamedTuple):
    time: float
    pids: frozenset[int]


class TreeKeeper:
    """Kills trees on request, and tells a watchdog of them in case this process dies first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._living: dict[str, int | None] = {}
        self._doomed: dict[str, int | None] = {}
        self._listing = _Listing(-math.inf, frozenset())
        self._listed_before: dict[str, _Listing] = {}
        """By mark, processes that were there before its command started."""
        self._watchdog: subprocess.Popen[bytes] | None = None
        # A sweep looks at every process on the machine, so one serves all the trees that wait.
        self._sweeper = ThreadPoolExecutor(1, thread_name_prefix="tree-sweeper")
        atexit.register(self._dismiss_watchdog)

    def new_mark(self) -> str:
        """Returns the name of a variable to put in a command's environment before it starts."""
        mark = f"PROCESS_TREE_{secrets.token_hex(8).upper()}"
        if (now := time.monotonic()) - self._listing.time > _RELIST_SECONDS:
            self._listing = _Listing(now, frozenset(process_trees.list_pids()))
        self._listed_before[mark] = self._listing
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

    def forget(self, mark: str) -> None:
        with self._lock:
            del self._living[mark], self._listed_before[mark]
            self._tell(f"-{mark}\n")

    def _sweep(self) -> None:
        with self._lock:
            doomed, self._doomed = self._doomed, {}
            other_sessions = set(self._living.values())
        if doomed:
            oldest = min(self._listed_before.pop(mark) for mark in doomed)
            is_recent = time.monotonic() - oldest.time < _PID_REUSE_SECONDS
            process_trees.kill_trees(doomed, other_sessions, oldest.pids if is_recent else ())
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


_keeper = TreeKeeper()


@dataclass(frozen=True)
class Finished:
    exit_code: int
    """It is negative if a signal ended the process."""
    stdout: bytes
    stderr: bytes
    cut: bool
    """Whether either stream lost its middle."""


async def run_process(
    argv: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str],
    stdin: bytes = b"",
    max_output_bytes: int,
    on_line: Callable[[bytes], None] | None = None,
    pass_fds: Sequence[int] = (),
    leaves_nothing: bool = False,
) -> Finished:
    """Runs a program to its end. Raises `OSError` if it cannot be started.

    Its whole tree is killed when it exits, when the task is cancelled, when `on_line` raises and
    when this process dies. `on_line` gets each line of stdout, without its newline.
    `max_output_bytes` bounds each stream, and each such line. `leaves_nothing` vouches that nothing
    outlives a clean exit, which then saves a look at every process on the machine.
    """
    stdout, stderr = Capture(max_output_bytes), Capture(max_output_bytes)
    lines = [Lines(max_output_bytes, on_line)] if on_line else []
    pipes = Pipes()
    mark, is_gone = _keeper.new_mark(), False
    try:
        process = _spawn(argv, cwd, {**env, mark: "1"}, pass_fds)
        _keeper.keep(mark, process.pid)
        assert process.stdin and process.stdout and process.stderr
        pipes.feed(process.stdin, stdin)
        pipes.listen(process.stdout, stdout, *lines)
        pipes.listen(process.stderr, stderr)
        exited = _exit_code(process)
        await asyncio.wait((exited, pipes.fault), return_when=asyncio.FIRST_COMPLETED)
        pipes.drain()
        is_gone = leaves_nothing and exited.done() and exited.result() == 0
    finally:
        # The pipes stay open until then: a parent that died of SIGPIPE would orphan its children.
        with closing(pipes):
            if is_gone:
                _keeper.forget(mark)
            else:
                await asyncio.shield(asyncio.wrap_future(_keeper.kill(mark)))
    if pipes.fault.done():
        raise pipes.fault.result()
    for listener in lines:
        listener.finish()
    return Finished(exited.result(), bytes(stdout), bytes(stderr), stdout.cut or stderr.cut)


def _spawn(
    argv: Sequence[str | Path], cwd: Path | None, env: Mapping[str, str], pass_fds: Sequence[int]
) -> subprocess.Popen[bytes]:
    # Not the loop's own subprocesses: uvloop's fork the whole worker, and give the program
    # sockets, on which `echo > /dev/stderr` fails.
    pipe = subprocess.PIPE
    return subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        start_new_session=True,
        pass_fds=pass_fds,
    )


def _exit_code(process: subprocess.Popen[bytes]) -> asyncio.Future[int]:
    exited: Future[int] = Future()
    threading.Thread(target=lambda: exited.set_result(process.wait()), daemon=True).start()
    return asyncio.wrap_future(exited)
