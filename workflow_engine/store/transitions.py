"""Runs the Lua transitions: in batches, on one connection, and through any outage."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from redis import exceptions

from workflow_engine.store import codec
from workflow_engine.store.connection import (
    LOST,
    RECONNECT_SECONDS,
    SILENCE_SECONDS,
    address,
    explain,
    new_connection,
    unavailable,
)
from workflow_engine.store.lua_scripts import script_of
from workflow_engine.store.refusals import Refusal, describe, refusal_of
from workflow_engine.store.sentinel import PrimaryDownError

logger = logging.getLogger(__name__)

_MAX_REQUESTS = 200
_MAX_BYTES = 4 * 1024 * 1024
_MIN_BYTES_PER_SECOND = 100_000
_CONNECT_SECONDS = 5
_MAX_FAILOVER_SECONDS = 60
_TRANSIENT = (Refusal.BUSY, Refusal.DEMOTED)

_Request = tuple[bytes, asyncio.Future[Any]]


class Transitions:
    """Sends transitions. Requests made during one round trip go together in the next."""

    def __init__(self, url: str, on_failover: Callable[[], None] = lambda: None) -> None:
        self.info: dict[str, str] = {}
        """The server's INFO when the connection was made. It is empty if INFO is denied."""
        self.connection_count = 0
        self._url = url
        self._on_failover = on_failover
        self._connection = new_connection(url)
        self._loaded: set[str] = set()
        self._waiting: defaultdict[str, list[_Request]] = defaultdict(list)
        self._sender: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        """Makes the first connection. It waits only for a Redis that is busy or failing over."""
        began, has_warned = time.monotonic(), False
        while True:
            try:
                return await self._connect()
            except LOST as error:
                waited = time.monotonic() - began
                self._raise_unless_transient(error, waited)
                if waited > 1 and not has_warned:
                    has_warned = True
                    self._warn(error)
                await self._connection.disconnect(nowait=True)
                await asyncio.sleep(min(RECONNECT_SECONDS, 0.01 + waited / 10))

    def _raise_unless_transient(self, error: Exception, waited: float) -> None:
        is_failing_over = isinstance(error, PrimaryDownError) and waited < _MAX_FAILOVER_SECONDS
        if not (is_failing_over or refusal_of(error) in _TRANSIENT):
            fix = "Start it, correct WFE_REDIS_URL, or unset that to use the embedded one."
            raise explain(self._url, error) or unavailable(self._url, error, fix) from None

    async def _connect(self) -> None:
        """Asks for INFO here, since some hosts deny it to scripts."""
        async with asyncio.timeout(_CONNECT_SECONDS):
            await self._connection.connect()
            await self._connection.send_command("INFO")
            try:
                text = await self._connection.read_response()
            except exceptions.ResponseError as error:
                if refusal_of(error) in _TRANSIENT:
                    raise
                text = b""
        lines = text.decode(errors="replace").splitlines()
        self.info = dict(line.split(":", 1) for line in lines if ":" in line)
        self.connection_count += 1

    def _warn(self, error: Exception) -> None:
        cause = describe(error) or "no answer"
        logger.warning("waiting for Redis at %s: %s", address(self._url), cause)

    async def close(self) -> None:
        if self._sender:
            self._sender.cancel()
            await asyncio.wait([self._sender])
        for requests in self._waiting.values():
            for _, reply in requests:
                reply.cancel()
        await self._connection.disconnect(nowait=True)

    def send(self, name: str, request: object) -> asyncio.Future[Any]:
        """Queues a request, which is carried out even if whoever awaits its reply is cancelled."""
        reply = asyncio.get_running_loop().create_future()
        self._waiting[name].append((codec.pack(request), reply))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        return reply

    async def _send_all(self) -> None:
        while self._waiting:
            batches = {name: _first_batch(requests) for name, requests in self._waiting.items()}
            outcomes = await self._exchange_until_answered(batches)
            for (name, batch), outcome in zip(batches.items(), outcomes, strict=True):
                _deliver(batch, outcome)
                del self._waiting[name][: len(batch)]
                if not self._waiting[name]:
                    del self._waiting[name]

    async def _exchange_until_answered(self, batches: dict[str, list[_Request]]) -> list[Any]:
        has_warned = was_demoted = False
        while True:
            try:
                if not self._connection.is_connected:
                    await self._connect()
                outcomes = await self._exchange(batches)
            except LOST as error:
                if not has_warned:
                    has_warned = True
                    self._warn(error)
                was_demoted |= refusal_of(error) is Refusal.DEMOTED
                self._loaded.clear()
                await self._connection.disconnect(nowait=True)
                await asyncio.sleep(RECONNECT_SECONDS)
            else:
                if was_demoted:
                    self._on_failover()
                return outcomes

    async def _exchange(self, batches: dict[str, list[_Request]]) -> list[Any]:
        commands, size = [], 0
        for name, batch in batches.items():
            source, digest = script_of(name)
            head = ("EVALSHA", digest) if name in self._loaded else ("EVAL", source)
            commands.append((*head, 0, *(request for request, _ in batch)))
            size += sum(len(request) for request, _ in batch)
        async with asyncio.timeout(SILENCE_SECONDS + size / _MIN_BYTES_PER_SECOND):
            await self._connection.send_packed_command(self._connection.pack_commands(commands))
            return [await self._read_outcome(name) for name in batches]

    async def _read_outcome(self, name: str) -> Any:
        """Raises for a refusal that passes, so that every batch is sent again."""
        try:
            replies = await self._connection.read_response()
        except exceptions.ResponseError as error:
            if isinstance(error, exceptions.NoScriptError) or refusal_of(error) in _TRANSIENT:
                raise
            return error
        for reply in replies:
            if isinstance(reply, Exception) and refusal_of(reply) in _TRANSIENT:
                raise reply
        self._loaded.add(name)
        return replies


def _first_batch(requests: list[_Request]) -> list[_Request]:
    size = 0
    for count, (request, _) in enumerate(requests, 1):
        size += len(request)
        if count == _MAX_REQUESTS or size >= _MAX_BYTES:
            break
    return requests[:count]


def _deliver(batch: list[_Request], outcome: list[Any] | Exception) -> None:
    for index, (_, reply) in enumerate(batch):
        with suppress(asyncio.InvalidStateError):  # nobody waits for this one any more
            # A batch can fail as a whole, and so can one of its requests.
            result = outcome if isinstance(outcome, Exception) else outcome[index]
            if isinstance(result, Exception):
                reply.set_exception(result)
            else:
                reply.set_result(result)
