"""Redis pub/sub: every subscription of a process, on one connection that reconnects at once."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis import exceptions

from workflow_engine.store.connection import (
    LOST,
    RECONNECT_SECONDS,
    SILENCE_SECONDS,
    explain,
    new_connection,
)
from workflow_engine.store.refusals import Refusal, describe, refusal_of

logger = logging.getLogger(__name__)

Subscriber = Callable[[bytes | None], None]
"""Gets each message, and None whenever its subscription begins, again after a reconnection too.
Whatever was published before a None may have been missed."""


class PubSub:
    def __init__(self, url: str) -> None:
        self._url = url
        self._connection = new_connection(url)
        self._listeners: defaultdict[bytes, list[Subscriber]] = defaultdict(list)
        self._commands: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None
        self._must_reconnect = asyncio.Event()
        self._has_warned = False

    @contextmanager
    def listening(self, channel_name: str, listener: Subscriber) -> Iterator[None]:
        channel = channel_name.encode()
        self._task = self._task or asyncio.create_task(self._stay_connected())
        self._listeners[channel].append(listener)
        self._commands.put_nowait(("SUBSCRIBE", channel))
        try:
            yield
        finally:
            self._listeners[channel].remove(listener)
            if not self._listeners[channel]:
                del self._listeners[channel]
                self._commands.put_nowait(("UNSUBSCRIBE", channel))

    def reconnect(self) -> None:
        """Connects again after a failover, since a demoted primary keeps its subscribers silent."""
        self._must_reconnect.set()

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        await self._connection.disconnect(nowait=True)

    async def _stay_connected(self) -> None:
        while True:
            try:
                self._must_reconnect.clear()
                await self._connection.connect()
                async with asyncio.TaskGroup() as tasks, asyncio.timeout(None) as silence:
                    tasks.create_task(self._write())
                    tasks.create_task(self._raise_at_a_failover())
                    await self._read(silence)
            except* LOST:
                await self._connection.disconnect(nowait=True)
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _raise_at_a_failover(self) -> None:
        await self._must_reconnect.wait()
        raise exceptions.ConnectionError("Redis has failed over")

    async def _write(self) -> None:
        self._commands = asyncio.Queue()
        commands: list[tuple[str | bytes, ...]] = [("SUBSCRIBE", name) for name in self._listeners]
        while True:
            while not self._commands.empty():
                commands.append(self._commands.get_nowait())
            await self._connection.send_packed_command(self._connection.pack_commands(commands))
            commands = [("PING",)]  # only an answer shows that a quiet connection is alive
            with suppress(TimeoutError):
                async with asyncio.timeout(SILENCE_SECONDS / 4):
                    commands = [await self._commands.get()]

    async def _read(self, silence: asyncio.Timeout) -> None:
        clock, renew_at = asyncio.get_running_loop().time, 0.0
        while True:
            if clock() >= renew_at:
                silence.reschedule(clock() + SILENCE_SECONDS)
                renew_at = clock() + 1
            match await self._read_reply():
                case [b"message", channel, message]:
                    self._tell(channel, message)
                case [b"subscribe", channel, _]:
                    self._tell(channel, None)

    async def _read_reply(self) -> Any:
        try:
            return await self._connection.read_response()
        except exceptions.ResponseError as error:
            # A full disk refuses only PING. Full memory may refuse SUBSCRIBE, which must be resent.
            if describe(error).startswith("MISCONF"):
                return None
            if refusal_of(error) is Refusal.DENIED and not self._has_warned:
                self._has_warned = True
                logger.warning("%s", explain(self._url, error))
            raise

    def _tell(self, channel: bytes, message: bytes | None) -> None:
        for listener in self._listeners.get(channel, ()):
            listener(message)


def run_channel(run_id: str, part: str) -> str:
    return f"wfe:{{{run_id}}}:{part}"
