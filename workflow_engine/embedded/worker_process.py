"""The embedded worker, as its engine sees it. worker_main.py is the other side.

This imports only the standard library, so that a command can start a worker first of all,
and the two can then load at the same time.
"""

import atexit
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress

# Collecting garbage during the imports would only slow them. The worker turns it on again.
_BOOT = "import gc; gc.disable(); from workflow_engine.embedded.worker_main import main; main()"
_STOP_SECONDS = 10
_LOG_TAIL_BYTES = 2000

_started_early: list[WorkerProcess] = []


def start_early() -> None:
    """Starts a worker process now, for a command that is likely to need one."""
    if not os.environ.get("WFE_REDIS_URL"):
        _started_early.append(WorkerProcess())
        atexit.register(_kill_unused)


def _kill_unused() -> None:
    for worker in _started_early:
        worker.kill()


def take_worker() -> WorkerProcess:
    return _started_early.pop() if _started_early else WorkerProcess()


class WorkerProcess:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by let_go)
        self._channel, theirs = socket.socketpair()
        with theirs:
            # -P keeps the current directory, which may be anyone's clone, off the import path.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT],
                stdin=theirs.fileno(),
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C is for the engine, which cancels in good order
            )
        self._reaper = threading.Thread(target=self._process.wait, daemon=True)
        self._reaper.start()

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    def last_words(self) -> str:
        start = max(os.fstat(self._log.fileno()).st_size - _LOG_TAIL_BYTES, 0)
        tail = os.pread(self._log.fileno(), _LOG_TAIL_BYTES, start)
        return tail.decode(errors="replace").strip().rpartition("\n")[2]

    def assign(self, lines: Sequence[str], locks: Sequence[int]) -> None:
        """Sends the worker its pool, settings and plug-ins, and locks that it holds from now on."""
        with suppress(ConnectionError):  # its exit code tells of that
            socket.send_fds(self._channel, [b"."], locks)
            self._channel.sendall("".join(f"{line}\n" for line in lines).encode())

    def detach(self) -> None:
        """Lets the worker outlive the engine, until its runs have ended."""
        with suppress(ConnectionError):
            self._channel.sendall(b"detach\n")

    def let_go(self) -> None:
        self._channel.close()
        self._log.close()

    def stop(self) -> None:
        """Stops the worker, and blocks until it has exited."""
        self._process.terminate()
        self._reaper.join(_STOP_SECONDS)
        self.kill()

    def kill(self) -> None:
        self._process.kill()
