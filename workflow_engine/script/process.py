"""The worker's end of one script process."""

import asyncio
import os
import signal
from collections.abc import Callable, Sequence
from typing import cast

import msgspec

from workflow_engine.core.errors import ErrorCode
from workflow_engine.script.fork_server import ForkServer, ScriptProcessDied
from workflow_engine.script.messages import Begin, Input, Output, Threw
from workflow_engine.script.wire import END_OF_STEP

_ENCODER = msgspec.json.Encoder()
_DECODER: msgspec.json.Decoder[Output] = msgspec.json.Decoder(Output)


class ScriptProcess(asyncio.Protocol):
    """Runs one script, a step at a time. `ScriptPool.open` returns one."""

    _transport: asyncio.WriteTransport

    def __init__(self, server: ForkServer, pid: int) -> None:
        self.pid = pid
        self._server = server
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._sync_timeout_ms = 0
        self._on_death: Callable[[], object] | None = None
        self._answered: asyncio.Future[bool] | None = None
        """During a step: whether the process lived to finish it."""
        self._status: asyncio.Future[int | None] | None = None
        """Once the process is dead or closed: its wait status."""

    @property
    def alive(self) -> bool:
        return self._status is None and self._server.alive

    async def step(self, inputs: Sequence[Input]) -> list[Output]:
        """Passes the script each input in turn, and returns its outputs up to any `Returned` or
        `Threw`.

        Raises `ScriptProcessDied` if the process was killed or closed. Cancelling closes it.
        """
        if self._answered is not None:
            raise RuntimeError("a script takes one step at a time")
        if not self.alive:
            raise ScriptProcessDied(f"script process {self.pid} is gone")
        if not inputs:
            return []
        if isinstance(inputs[0], Begin):
            self._sync_timeout_ms = inputs[0].limits["sync_timeout_ms"]
        self._transport.write(b"%d\n%b" % (len(inputs), _ENCODER.encode_lines(inputs)))
        self._answered = self._loop.create_future()
        try:
            ending = [] if await self._answered else [await self._explain_death()]
        except asyncio.CancelledError:
            self.close()
            raise
        finally:
            self._answered = None
        return self._take_outputs() + ending

    def on_death(self, callback: Callable[[], object]) -> None:
        """Calls `callback` if the process dies between steps, unless it has been closed."""
        self._on_death = callback
        if self._status is not None:
            self._loop.call_soon(self._report_death)

    def close(self) -> None:
        """Kills the process. A step under way raises `ScriptProcessDied`."""
        self._on_death = None
        self._bury()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.WriteTransport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if data.endswith(END_OF_STEP):
            self._received.pop()
            self._end_step(lived=True)

    def connection_lost(self, exc: Exception | None) -> None:
        step_will_tell = self._answered is not None and not self._answered.done()
        self._bury()
        if not step_will_tell:
            self._report_death()

    def _bury(self) -> asyncio.Future[int | None]:
        if self._status is None:
            self._status = self._server.reap(self.pid)
            self._transport.abort()
            self._end_step(lived=False)
        return self._status

    def _end_step(self, *, lived: bool) -> None:
        if self._answered is not None and not self._answered.done():
            self._answered.set_result(lived)

    def _report_death(self) -> None:
        callback, self._on_death = self._on_death, None
        if callback:
            callback()

    async def _explain_death(self) -> Output:
        status = await self._bury()
        if status is None:
            raise ScriptProcessDied(f"script process {self.pid} died with its fork server")
        code = os.waitstatus_to_exitcode(status)
        if code != -signal.SIGPROF:
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise ScriptProcessDied(f"script process {self.pid} died: {how}")
        return Threw(
            f"the script computed for more than {self._sync_timeout_ms} ms without waiting for a "
            "call or a timer; look for an endless loop, or raise limits.sync_timeout_ms",
            ErrorCode.RESOURCE_LIMIT,
        )

    def _take_outputs(self) -> list[Output]:
        lines, self._received = self._received, bytearray()
        try:
            return _DECODER.decode_lines(lines)
        except (msgspec.DecodeError, RecursionError) as error:
            self.close()
            return [Threw(f"the script sent a message that cannot be read: {error}")]
