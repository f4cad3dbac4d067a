"""The store: the only way to Redis."""

import asyncio
from typing import Self

from workflow_engine.store.archive import Archive
from workflow_engine.store.archiver import Archiver
from workflow_engine.store.connection import unavailable
from workflow_engine.store.fleet import FleetStore
from workflow_engine.store.jobs import JobStore
from workflow_engine.store.link import Link
from workflow_engine.store.posts import PostStore
from workflow_engine.store.runs import RunStore
from workflow_engine.store.schedules import ScheduleStore
from workflow_engine.store.spans import SpanStore
from workflow_engine.store.vendor_batches import BatchStore


class Store:
    """Redis, for the event loop that opens it. Once open, it waits out any outage."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._link = Link(url)
        self.runs = RunStore(self._link)
        self.jobs = JobStore(self._link)
        self.fleet = FleetStore(self._link)
        self.schedules = ScheduleStore(self._link)
        self.posts = PostStore(self._link)
        self.spans = SpanStore(self._link)
        self.batches = BatchStore(self._link)
        self.is_durable = False
        """Whether Redis keeps an append-only file. It is true too if Redis does not say."""

    async def __aenter__(self) -> Self:
        try:
            info = await self._link.open()
            await self._migrate()
        except BaseException:
            await self._link.close()
            raise
        self.is_durable = info.get("aof_enabled") != "0"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._link.close()

    def archiver(self, archive: Archive) -> Archiver:
        return Archiver(self._link, archive)

    async def _migrate(self) -> None:
        if old_workers := await self._link.request("migrate", {}):
            names = b", ".join(old_workers).decode()
            problem = f"workers of an older release, with stored format 1, are using it ({names})"
            raise unavailable(self._url, problem, "Stop them all; their runs then go on here.")


def check_store(url: str) -> None:
    """Refuses a Redis that cannot be used, for a caller that has no event loop."""

    async def open_and_close() -> None:
        async with Store(url):
            pass

    asyncio.run(open_and_close())
