"""A process's link to Redis, which the three parts of the store share."""

import asyncio
import logging
from typing import Any

from workflow_engine.store.connection import FORMAT, check_server, unavailable
from workflow_engine.store.feed import Feed
from workflow_engine.store.transitions import Transitions, WritesRefusedError

logger = logging.getLogger(__name__)

_FULL_REDIS_FIX = "Give it more memory or disk, or delete old runs with `wfe prune`."


class Link:
    def __init__(self, url: str) -> None:
        self._url = url
        self._transitions = Transitions(url)
        self.feed = Feed(url)

    async def open(self) -> dict[str, str]:
        """Refuses a Redis that cannot be reached or trusted with a ledger. Gives its INFO."""
        await self._transitions.connect()
        stored_format, text = await self.request("hello", {"format": FORMAT})
        info = dict(
            line.split(":", 1) for line in text.decode(errors="replace").splitlines() if ":" in line
        )
        check_server(self._url, int(stored_format), info)
        return info

    async def close(self) -> None:
        await self.feed.close()
        await self._transitions.close()

    async def request(self, transition: str, request: object) -> Any:
        """For a person's command: a full Redis is an error."""
        try:
            return await self._transitions.send(transition, request)
        except WritesRefusedError as error:
            raise unavailable(self._url, error, _FULL_REDIS_FIX) from None

    async def insist(self, transition: str, request: object) -> Any:
        """For a worker, which may hold a paid result: waits until Redis has room again."""
        while True:
            try:
                return await self._transitions.send(transition, request)
            except WritesRefusedError as error:
                logger.warning("%s", unavailable(self._url, error, _FULL_REDIS_FIX))
                await asyncio.sleep(1)
