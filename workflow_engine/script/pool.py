"""Where a worker gets processes to run scripts in."""

import asyncio
import re
import socket
from collections import deque
from contextlib import suppress
from typing import Self

from workflow_engine.script.fork_server import ForkServer, ScriptProcessDied
from workflow_engine.script.process import ScriptProcess

__all__ = ["ScriptPool", "ScriptProcess", "ScriptProcessDied"]

_SPARES = 2
_USES_LOCALES = re.compile(r"Intl|localeCompare|toLocale")


class ScriptPool:
    """Keeps processes forked ahead. Leaving it kills every process that it gave out."""

    def __init__(self, *, has_locales: bool = False) -> None:
        self._has_locales = has_locales
        self._server: ForkServer | None = ForkServer(has_locales=has_locales)
        self._with_locales: ScriptPool | None = None
        self._spares: deque[asyncio.Task[ScriptProcess]] = deque()

    async def __aenter__(self) -> Self:
        self._spares.extend(asyncio.create_task(self._fork()) for _ in range(_SPARES))
        return self

    async def __aexit__(self, *_: object) -> None:
        server, self._server = self._server, None
        if server:
            server.stop()
        if self._with_locales:
            await self._with_locales.__aexit__()
        spares, self._spares = self._spares, deque()
        for spare in await asyncio.gather(*spares, return_exceptions=True):
            if isinstance(spare, ScriptProcess):
                spare.close()

    async def open(self, *texts: str) -> ScriptProcess:
        """Returns an unused process that can run these scripts. The caller closes it."""
        # A confined process can load nothing, and ICU would make every fork dearer.
        if self._server and any(map(_USES_LOCALES.search, texts)):
            if not self._with_locales:
                self._with_locales = await ScriptPool(has_locales=True).__aenter__()
            return await self._with_locales.open()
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
            self._server = ForkServer(has_locales=self._has_locales)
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
