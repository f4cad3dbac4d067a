"""Reading a run's ledger: from the stream, and then as it is published."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from workflow_engine.core.runs import run_not_found
from workflow_engine.store import codec
from workflow_engine.store.entries import Entry
from workflow_engine.store.records import Cursor

_MAX_UNREAD_MESSAGES = 256

_decode_entry: Callable[[bytes], Entry] = msgspec.json.Decoder(
    Entry, dec_hook=codec.build_model
).decode


class RewoundError(Exception):
    """The ledger has lost entries that were read, as when a power failure takes Redis's tail."""


class LedgerReader:
    """Reads every entry once and in order, whatever pub/sub drops."""

    def __init__(self, run_id: str, request: Callable[..., Awaitable[Any]]) -> None:
        self.seen = Cursor(position=0, time=0)
        self.subscriptions = 0
        """How often its subscription has begun."""
        self._run_id = run_id
        self._request = request
        self._messages: deque[bytes] = deque(maxlen=_MAX_UNREAD_MESSAGES)
        self._is_behind = True
        self._is_woken = False
        self._has_resubscribed = False
        self._news = asyncio.Event()

    async def next_page(self) -> list[Entry]:
        """Returns the next entries in the stream, or an empty list if none are left."""
        self._is_behind = False
        reply = await self._request("read_ledger", {"runId": self._run_id, "seen": self.seen})
        if reply is None:
            raise run_not_found(self._run_id)
        if reply == b"rewound":
            raise RewoundError
        length, *texts = reply
        self._is_behind |= self.seen.position + len(texts) < length
        return self._advance(texts)

    async def next_entries(self) -> list[Entry]:
        """Waits for entries. Returns none if it is woken, or once it has subscribed again."""
        while not self._must_return:
            entries = await self.next_page() if self._is_behind else self._published()
            if entries:
                return entries
            if not (self._is_behind or self._messages or self._must_return):
                self._news.clear()
                await self._news.wait()
        self._is_woken = self._has_resubscribed = False
        return []

    def note_check(self, length: int, subscriptions: int) -> None:
        """Takes the ledger's length from a request that has checked it against `seen`.

        `subscriptions` is the count from before that request. If the first subscription had begun
        by then, nothing was missed that the reply does not show, which spares a new run two trips.
        """
        if subscriptions == self.subscriptions == 1:
            self._has_resubscribed = False
            published = int(self._messages[-1].partition(b"\n")[0]) if self._messages else 0
            self._is_behind &= max(self.seen.position, published) < length

    def wake(self) -> None:
        self._is_woken = True
        self._news.set()

    def rewind(self) -> None:
        self.seen = Cursor(position=0, time=0)
        self._is_behind = True

    def on_message(self, message: bytes | None) -> None:
        if message is None:
            self._messages.clear()
            self._is_behind = self._has_resubscribed = True
            self.subscriptions += 1
        else:
            self._messages.append(message)
        self._news.set()

    @property
    def _must_return(self) -> bool:
        return self._is_woken or self._has_resubscribed

    def _published(self) -> list[Entry]:
        entries: list[Entry] = []
        while self._messages and not self._is_behind:
            length, *texts = self._messages.popleft().split(b"\n")
            unseen = int(length) - self.seen.position
            if unseen > len(texts):
                self._is_behind = True
            elif unseen > 0:
                entries += self._advance(texts[-unseen:])
        return entries

    def _advance(self, texts: list[bytes]) -> list[Entry]:
        entries = [_decode_entry(text) for text in texts]
        for position, (entry, text) in enumerate(zip(entries, texts, strict=True), 1):
            entry.position, entry.text = self.seen.position + position, text
        if entries:
            self.seen = Cursor(position=entries[-1].position, time=entries[-1].time)
        return entries
