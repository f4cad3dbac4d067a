"""Runs the Lua transitions: in batches, on one connection, and through any outage."""

import asyncio
import hashlib
import logging
from collections import defaultdict
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

from redis import exceptions

from workflow_engine.store import codec
from workflow_engine.store.connection import (
    LOST,
    RECONNECT_SECONDS,
    SILENCE_SECONDS,
    address,
    new_connection,
    unavailable,
)

logger = logging.getLogger(__name__)

_LIBRARY = (
    "keys",
    "batch",
    "queue",
    "lines",
    "spending",
    "gates",
    "notices",
    "jobs",
    "workers",
    "schedules",
)
_EVEN_WHEN_FULL = ("stop", "settle", "release")  # so that spending can always be stopped
_MOST_REQUESTS = 200
_MOST_BYTES = 4 * 1024 * 1024
_SLOWEST_BYTES_PER_SECOND = 100_000
_WRITES_REFUSED = ("OOM", "MISCONF", "BUSY", "NOREPLICAS")

_Request = tuple[bytes, asyncio.Future[Any]]


class WritesRefusedError(Exception):
    """Redis is up but takes no writes for now: its memory or its disk is full."""


class Transitions:
    """Requests made while one round trip is under way go together in the next."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connection = new_connection(url)
        self._loaded: set[str] = set()
        self._waiting: defaultdict[str, list[_Request]] = defaultdict(list)
        self._sender: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        """The first connection, which alone is not retried unless Redis is loading its data."""
        while True:
            try:
                async with asyncio.timeout(5):
                    await self._connection.send_command("PING")
                    await self._connection.read_response()
                return
            except exceptions.BusyLoadingError:
                await asyncio.sleep(RECONNECT_SECONDS / 10)
            except LOST as error:
                fix = "Start it, correct WFE_REDIS_URL, or unset that to use the embedded one."
                raise unavailable(self._url, error, fix) from None

    async def close(self) -> None:
        if self._sender:
            self._sender.cancel()
            await asyncio.wait([self._sender])
        for requests in self._waiting.values():
            for _, reply in requests:
                reply.cancel()
        await self._connection.disconnect(nowait=True)

    def send(self, name: str, request: object) -> asyncio.Future[Any]:
        """The request is carried out even if whoever awaits its reply is cancelled."""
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
        warned = False
        while True:
            try:
                return await self._exchange(batches)
            except LOST as error:
                if not warned:
                    logger.warning("waiting for Redis at %s: %s", address(self._url), error)
                    warned = True
                self._loaded.clear()
                await self._connection.disconnect(nowait=True)
                await asyncio.sleep(RECONNECT_SECONDS)

    async def _exchange(self, batches: dict[str, list[_Request]]) -> list[Any]:
        commands, size = [], 0
        for name, batch in batches.items():
            source, digest = _script(name)
            head = ("EVALSHA", digest) if name in self._loaded else ("EVAL", source)
            commands.append((*head, 0, *(request for request, _ in batch)))
            size += sum(len(request) for request, _ in batch)
        async with asyncio.timeout(SILENCE_SECONDS + size / _SLOWEST_BYTES_PER_SECOND):
            await self._connection.send_packed_command(self._connection.pack_commands(commands))
            return [await self._read_outcome(name) for name in batches]

    async def _read_outcome(self, name: str) -> Any:
        try:
            replies = await self._connection.read_response()
        except (exceptions.NoScriptError, exceptions.ReadOnlyError):
            raise
        except exceptions.ResponseError as error:
            refused = isinstance(error, exceptions.OutOfMemoryError)
            if refused or str(error).startswith(_WRITES_REFUSED):
                return WritesRefusedError(str(error).partition(" script:")[0])
            return error
        self._loaded.add(name)
        return replies


def _first_batch(requests: list[_Request]) -> list[_Request]:
    size = 0
    for count, (request, _) in enumerate(requests, 1):
        size += len(request)
        if count == _MOST_REQUESTS or size >= _MOST_BYTES:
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


@cache
def _script(name: str) -> tuple[bytes, str]:
    folder = files(__package__) / "lua"
    parts = [*(folder / "lib" / f"{part}.lua" for part in _LIBRARY), folder / f"{name}.lua"]
    source = b"\n".join(part.read_bytes() for part in parts)
    if name in _EVEN_WHEN_FULL:
        source = b"#!lua flags=allow-oom\n" + source
    return source, hashlib.sha1(source, usedforsecurity=False).hexdigest()
