"""A worker's signs of life. They come from a thread, since a burst of calls can stall the loop."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import ClassVar

import uvloop
from redis import RedisError

from workflow_engine.core.workers import WorkerInfo
from workflow_engine.machine.liveness import has_died
from workflow_engine.store.records import TaskEvent
from workflow_engine.store.store import Store

logger = logging.getLogger(__name__)

_BEAT_SECONDS = 0.2
_HUNG_SECONDS = 300
"""A loop that stands still for this long is given up. Less might pay twice for a slow call."""


class Heartbeat:
    """Beats from a thread, and calls back on the loop that made it.

    `on_revoked` gets the token of a revoked claim, or None if any claim may have been revoked.
    """

    accepted_at: ClassVar[float] = -math.inf
    """When Redis last took a beat of this process, on the monotonic clock."""

    def __init__(
        self,
        url: str,
        worker_id: str,
        info: WorkerInfo,
        on_revoked: Callable[[str | None], None],
        on_task_event: Callable[[TaskEvent], None],
    ) -> None:
        self._on_task_event = on_task_event
        self._url = url
        self._worker_id = worker_id
        self._info = info
        self._on_revoked = on_revoked
        self._worker_loop = asyncio.get_running_loop()
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    async def start(self) -> None:
        self._note_turn()
        self._thread.start()
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._join(), self._loop))

    async def leave(self) -> None:
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._leave(), self._loop))
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _note_turn(self) -> None:
        self._turned_at = time.monotonic()
        self._worker_loop.call_later(_HUNG_SECONDS / 10, self._note_turn)

    async def _join(self) -> None:
        self._store = await Store(self._url).__aenter__()
        await self._store.fleet.beat(self._worker_id, self._info, is_first=True)
        self._beating = asyncio.create_task(self._beat())

    async def _leave(self) -> None:
        self._beating.cancel()
        await self._store.fleet.leave(self._worker_id)
        await self._store.__aexit__()

    async def _beat(self) -> None:
        with self._store.fleet.present(self._worker_id, self._tell):
            while True:
                await asyncio.sleep(_BEAT_SECONDS)
                await self._pause_while_hung()
                try:
                    await self._beat_once()
                except RedisError:
                    logger.exception("a heartbeat failed")

    async def _pause_while_hung(self) -> None:
        turned_at = self._turned_at
        if time.monotonic() - turned_at > _HUNG_SECONDS:
            logger.error("something blocks this worker's event loop, so its jobs pass to others")
            while self._turned_at == turned_at:  # noqa: ASYNC110 (another thread sets it)
                await asyncio.sleep(_BEAT_SECONDS)

    async def _beat_once(self, dead: Sequence[str] = ()) -> None:
        beat = await self._store.fleet.beat(self._worker_id, self._info, is_first=False, dead=dead)
        Heartbeat.accepted_at = time.monotonic()
        if beat.has_joined:
            self._tell(None)
        for event in beat.task_events:
            self._worker_loop.call_soon_threadsafe(self._on_task_event, event)
        if found := [worker_id for worker_id, process in beat.absent.items() if has_died(process)]:
            await self._beat_once(found)

    def _tell(self, token: bytes | None) -> None:
        self._worker_loop.call_soon_threadsafe(self._on_revoked, token.decode() if token else None)
