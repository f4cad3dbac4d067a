"""What a call's journal says of the requests that it has put in batches.

A call that wakes runs again from its last turn, and so makes the same requests in the same order.
Each is answered from the next ticket since that turn, and only one that has no ticket is sent.
Two kinds of entry keep the tickets:

    batched      A request is about to be queued.
    batch-read   Its result has been read, and counted in the usage that is saved with this entry.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

from workflow_engine.providers.protocol import Feedback, Recorder

TICKET_KINDS = ("batched", "batch-read")

Reading = Literal["kept", "again", "void"]
"""A result is `kept` if what the call does next follows from it. A replay passes over the others:
`again` for a request that was sent again, and `void` for one that stopped the call."""


@dataclass(kw_only=True)
class Ticket:
    id: str
    tokens: int
    """How many the request may write."""
    prefix: str | None = None
    """The shared prefix that it is the first to write."""
    reading: Reading | None = None


class Tickets:
    def __init__(self, recorder: Recorder, model: str) -> None:
        self._recorder = recorder
        self._model = model
        self._used = set[str]()

    def next(self) -> Ticket | None:
        """Returns the earliest ticket that this attempt has yet to use."""
        for ticket in self._since_last_turn():
            if ticket.id not in self._used and ticket.reading in (None, "kept"):
                self._used.add(ticket.id)
                return ticket
        return None

    @property
    def kept(self) -> list[str]:
        return [ticket.id for ticket in self._since_last_turn() if ticket.reading == "kept"]

    @property
    def repeats(self) -> int:
        """Returns how often a request has been sent again since the last turn."""
        return sum(ticket.reading == "again" for ticket in self._since_last_turn())

    @property
    def was_slow(self) -> bool:
        """Returns whether the call's last batch took longer than a cache entry lasts."""
        readings = (turn for turn in self._newest_first() if turn["kind"] == "batch-read")
        return bool(next(readings, {}).get("is_slow"))

    async def issue(self, request_id: str, tokens: int, prefix: str | None) -> Ticket:
        turn = {"kind": "batched", "id": request_id, "model": self._model}
        await self._recorder.save(turn | {"tokens": tokens, "prefix": prefix})
        self._used.add(request_id)
        return Ticket(id=request_id, tokens=tokens, prefix=prefix)

    async def note_read(self, ticket: Ticket, reading: Reading, *, is_slow: bool) -> None:
        turn = {"kind": "batch-read", "id": ticket.id, "reading": reading, "is_slow": is_slow}
        await self._recorder.save(turn)

    def _newest_first(self) -> Iterator[dict[str, Any]]:
        return (turn for turn in reversed(self._recorder.saved) if not isinstance(turn, Feedback))

    def _since_last_turn(self) -> list[Ticket]:
        """A resume may name another model, which could not read the earlier one's results."""
        turns = list(takewhile(lambda turn: turn["kind"] in TICKET_KINDS, self._newest_first()))
        readings = {turn["id"]: turn["reading"] for turn in turns if turn["kind"] == "batch-read"}
        return [
            Ticket(
                id=turn["id"],
                tokens=turn["tokens"],
                prefix=turn["prefix"],
                reading=readings.get(turn["id"]),
            )
            for turn in reversed(turns)
            if turn["kind"] == "batched" and turn["model"] == self._model
        ]
