"""A process's link to Redis, which the parts of the store share."""

import asyncio
import logging
from typing import Any

from redis import ResponseError

from workflow_engine.store.connection import (
    FORMAT,
    check_format,
    check_info,
    database,
    explain,
    lacks_rights,
    too_old,
    unavailable,
)
from workflow_engine.store.pubsub import PubSub
from workflow_engine.store.refusals import Refusal, describe, refusal_of
from workflow_engine.store.rights import needed_rights
from workflow_engine.store.transitions import Transitions

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5


class Link:
    """Every request waits while Redis is unreachable, busy, loading or failing over."""

    def __init__(self, url: str) -> None:
        self._url = url
        self.pubsub = PubSub(url)
        self._transitions = Transitions(url, on_failover=self.pubsub.reconnect)
        self._connections_reported = 0
        self._waiting_count = 0

    async def open(self) -> dict[str, str]:
        """Refuses a Redis that cannot be reached or trusted with a ledger. Returns its INFO."""
        await self._transitions.connect()
        check_info(self._url, self._transitions.info)
        await self._say_hello()
        return self._transitions.info

    async def close(self) -> None:
        await self.pubsub.close()
        await self._transitions.close()

    async def request(self, transition: str, request: object) -> Any:
        """Sends a read or a person's command.

        It fails for a missing right, or a write to a full Redis.
        """
        try:
            return await self._transitions.send(transition, request)
        except ResponseError as error:
            if refusal_of(error) is not Refusal.FULL or not transition.startswith("read_"):
                raise explain(self._url, error) or error from None
        return await self.call_with_retry(transition, request)

    async def call_with_retry(self, transition: str, request: object) -> Any:
        """Sends a worker's request, which may hold a paid result, until Redis takes it."""
        has_waited = False
        while True:
            try:
                return await self._transitions.send(transition, request)
            except ResponseError as error:
                if (explained := explain(self._url, error)) is None:
                    raise
                if not (has_waited or self._waiting_count):
                    logger.warning("%s", explained)
            has_waited = True
            await self._pause()

    def signs_of_restart(self) -> dict[str, object]:
        """Returns the server's run id, or else whether this is a reconnection.

        It does so once for each connection: behind a proxy, a connection can outlive its server.
        """
        count = self._transitions.connection_count
        if count == self._connections_reported:
            return {}
        self._connections_reported = count
        server = self._transitions.info.get("run_id")
        return {"server": server} if server else {"hasReconnected": count > 1}

    async def _pause(self) -> None:
        self._waiting_count += 1
        try:
            await asyncio.sleep(_RETRY_SECONDS)
        finally:
            self._waiting_count -= 1

    async def _say_hello(self) -> None:
        request = {"format": FORMAT, **needed_rights(database(self._url))}
        try:
            reply = await self.request("hello", request)
        except ResponseError as error:
            fix = "Use Redis 7 or later, or Valkey, with Lua scripts enabled."
            raise unavailable(self._url, describe(error)[:200], fix) from None
        if not reply:
            raise too_old(self._url, "older than version 7")
        stored_format, missing = reply
        if missing:
            rules = " ".join(dict.fromkeys(rule.decode() for rule in missing))
            raise lacks_rights(self._url, f"its user lacks the rights {rules}")
        check_format(self._url, int(stored_format))
