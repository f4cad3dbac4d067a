"""Where a worker gets processes to run scripts in."""

import asyncio
import socket
from collections import deque
from contextlib import suppress
from typing import Self

from workflow_engine.script.fork_server import ForkServer, ScriptProcessDied
from workflow_engine.script.process import ScriptProcess

__all__ = ["ScriptPool", "ScriptProcess", "ScriptProcessDied"]

_SPARES = 2


class ScriptPool:
    """Keeps processes forked ahead. Leaving it kills every process that it gave out."""

    def __init__(self) -> None:
        self._server: ForkServer | None = ForkServer()
        self._spares: deque[asyncio.Task[ScriptProcess]] = deque()

    async def __aenter__(self) -> Self:
        self._spares.extend(asyncio.create_task(self._fork()) for _ in range(_SPARES))
        return self

    async def __aexit__(self, *_: object) -> None:
        server, self._server = self._server, None
        if server:
            server.stop()
        spares, self._spares = self._spares, deque()
        for spare in await asyncio.gather(*spares, return_exceptions=True):
            if isinstance(spare, ScriptProcess):
                spare.close()

    async def open(self) -> ScriptProcess:
        """Returns a process that has run nothing yet. The caller closes it."""
        # Every spare may have died with its server. The fork after them is from a new one.
        for _ in range(_SPARES + 1):
            with suppress(ScriptProcessDied):
                process = await self._take_spare()
                if process.alive:
                    return process
        raise ScriptProcessDied("script processes die as they start; see the worker's stderr")

    async def _take_spare(self) -> ScriptProcess:
        if self._server is None:
            raise RuntimeError("the sandbox is closed")
        self._spares.append(asyncio.create_task(self._fork()))
        spare = self._spares.popleft()
        try:
            return await asyncio.shield(spare)
        except asyncio.CancelledError:
            spare.add_done_callback(_discard)
            raise

    async def _fork(self) -> ScriptProcess:
        if self._server is None:
            raise ScriptProcessDied("the sandbox is closed")
        if not self._server.alive:
            self._server = ForkServer()
        server = self._server
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                process = ScriptProcess(server, await server.fork(theirs))
            await asyncio.get_running_loop().create_unix_connection(lambda: process, sock=ours)
        except BaseException:
            ours.close()
            raise
        return process


def _discard(spare: asyncio.Task[ScriptProcess]) -> None:
    if not spare.cancelled() and spare.exception() is None:
        spare.result().close()
