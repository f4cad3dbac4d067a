"""The worker's end of a fork server. The other end is child/server.py."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from workflow_engine.script.wire import FORK, NUMBER

_BOOT = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from workflow_engine.script.child.server import main; main(has_locales={})"
)
_LOADER = {"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"}
"""The only variables passed on: some builds of Python cannot start without them."""
_MAX_IN_FLIGHT = 16
"""Few enough requests to fit the socket's buffer, so that sending one never blocks."""


class ScriptProcessDied(Exception):
    """A script's process is gone, through no fault of the script that is known."""


@dataclass(frozen=True)
class _Request:
    number: int
    answer: asyncio.Future[int | None]
    attached: socket.socket | None


class ForkServer:
    """Forks script processes. It leads their process group, so they end when it does."""

    def __init__(self, *, has_locales: bool) -> None:
        self._waiting: deque[_Request] = deque()
        self._in_flight: deque[_Request] = deque()
        self._socket, theirs = socket.socketpair()
        package_parent = str(Path(__file__).parents[2])
        boot = _BOOT.format(has_locales)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", boot, *filter(None, sys.path), package_parent],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={"TZ": "UTC0"} | {key: os.environ[key] for key in _LOADER & set(os.environ)},
                start_new_session=True,
            )

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """Returns the loop of the first request, so the server can load before there is one."""
        loop = asyncio.get_running_loop()
        loop.add_reader(self._socket.fileno(), self._read_answers)
        return loop

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    async def fork(self, channel: socket.socket) -> int:
        """Starts a script process that serves `channel`, and returns its pid."""
        pid = await self._ask(FORK, channel)
        if pid is None:
            raise ScriptProcessDied("the fork server for scripts died")
        if pid < 0:
            raise OSError(-pid, f"cannot fork a script process: {os.strerror(-pid)}")
        return pid

    def reap(self, pid: int) -> asyncio.Future[int | None]:
        """Kills a process, once only. Returns its wait status, or None if the server is gone."""
        return self._ask(pid, None)

    def stop(self) -> None:
        if not self.alive:
            return
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()
        # macOS refuses to signal a group in which only zombies are left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        for requests in (self._in_flight, self._waiting):
            while requests:
                _answer(requests.popleft(), None)

    def _ask(self, number: int, attached: socket.socket | None) -> asyncio.Future[int | None]:
        request = _Request(number, self._loop.create_future(), attached)
        if self.alive:
            self._waiting.append(request)
            self._send_requests()
        else:
            _answer(request, None)
        return request.answer

    def _send_requests(self) -> None:
        while self._waiting and len(self._in_flight) < _MAX_IN_FLIGHT:
            request = self._waiting.popleft()
            self._in_flight.append(request)
            message = NUMBER.pack(request.number)
            try:
                if request.attached:
                    socket.send_fds(self._socket, [message], [request.attached.fileno()])
                else:
                    self._socket.sendall(message)
            except OSError:
                self.stop()

    def _read_answers(self) -> None:
        try:
            answers = self._socket.recv(NUMBER.size * _MAX_IN_FLIGHT)
        except ConnectionError:
            answers = b""
        if not answers:
            self.stop()
        for (number,) in NUMBER.iter_unpack(answers):
            _answer(self._in_flight.popleft(), number)
        self._send_requests()


def _answer(request: _Request, number: int | None) -> None:
    if not request.answer.cancelled():
        request.answer.set_result(number)
