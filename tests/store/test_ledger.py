"""When a ledger's reader may trust pub/sub, and when it must read the stream."""

import json

import pytest

from workflow_engine.store.ledger import LedgerReader
from workflow_engine.store.records import Cursor


def log(position):
    entry = {"time": 1, "runId": "a", "type": "workflow/log", "message": str(position)}
    return json.dumps(entry).encode()


def message(position):
    return b"%d\n%b" % (position, log(position))


class Stream:
    """A ledger of this length, and a reader that has seen its first entry."""

    def __init__(self, length):
        self.length, self.reads = length, 0
        self.reader = LedgerReader("a", self._read)
        self.reader.seen = Cursor(position=1, time=1)

    async def _read(self, _, request):
        self.reads += 1
        return [self.length, *map(log, range(request["seen"].position + 1, self.length + 1))]

    async def next_positions(self):
        return [entry.position for entry in await self.reader.next_entries()]


@pytest.mark.parametrize("checked_length", [1, 2])
async def test_a_check_after_the_subscription_spares_the_read(checked_length):
    stream = Stream(2)
    stream.reader.on_message(None)
    stream.reader.on_message(message(2))
    stream.reader.note_check(checked_length, subscriptions=1)
    assert (await stream.next_positions(), stream.reads) == ([2], 0)


@pytest.mark.parametrize("published", [[], [3]])
async def test_entries_from_before_the_subscription_are_still_read(published):
    stream = Stream(3)
    stream.reader.on_message(None)
    for position in published:
        stream.reader.on_message(message(position))
    stream.reader.note_check(3, subscriptions=1)
    assert (await stream.next_positions(), stream.reads) == ([2, 3], 1)


@pytest.mark.parametrize(("before", "in_all"), [(0, 1), (1, 2)])
async def test_a_check_says_nothing_of_a_subscription_that_began_after_it(before, in_all):
    stream = Stream(2)
    for _ in range(in_all):
        stream.reader.on_message(None)
    stream.reader.note_check(1, subscriptions=before)
    assert await stream.next_positions() == []
    assert await stream.next_positions() == [2]
