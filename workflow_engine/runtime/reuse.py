"""The reuse rule of `wfe resume`.

The script gets the earliest unused old result that something pending matches. When nothing
matches, whatever is pending starts fresh. Reuse ends once the script is given a fresh result
that later calls may depend on: that of a call that is new, or that could have side effects.
"""

import heapq
from collections import Counter, defaultdict, deque

from workflow_engine.runtime.history import History, OldResult, timer_digest
from workflow_engine.store.records import Entry, Firing, Order

Pending = Order | Firing


class Reuse:
    def __init__(self, history: History) -> None:
        self._results = history.results
        self._old_calls = history.calls
        self._calls = Counter[str]()
        self._used = set[str]()
        self._first_unused = 0
        self._indexes: defaultdict[str, deque[int]] = defaultdict(deque)
        self._edits: defaultdict[str, list[str]] = defaultdict(list)
        for index, result in enumerate(self._results):
            self._indexes[result.digest].append(index)
            if result.entry.wrote:
                self._edits[result.digest].append(result.origin)
        self._held: defaultdict[str, dict[int, Pending]] = defaultdict(dict)
        self._candidates: list[int] = []
        """A heap with, at least, the earliest unused index of each digest that is held."""

    def rank(self, digest: str) -> int:
        """Counts a call, and says which of its equals it is."""
        self._calls[digest] += 1
        return self._calls[digest]

    def is_new(self, digest: str, rank: int) -> bool:
        return rank > self._old_calls[digest]

    def would_repeat_an_edit(self, digest: str) -> bool:
        return any(origin not in self._used for origin in self._edits.get(digest, ()))

    def hold(self, pending: Pending, rank: int) -> None:
        digest = _digest(pending)
        self._held[digest][rank] = pending
        if len(self._held[digest]) == 1:
            self._nominate(digest)

    def withdraw(self, firing: Firing) -> None:
        self._held[_digest(firing)].pop(firing.timer, None)

    def observe(self, entry: Entry) -> None:
        """Takes each entry that the script is given, so that a replay comes to the same state."""
        if entry.origin:
            self._used.add(entry.origin)
        if entry.ends_reuse:
            self._indexes.clear()
            self._candidates.clear()

    def take_matches(self) -> list[tuple[Pending, OldResult]]:
        """The next match, and any after it that no call made in between could come before."""
        matches: list[tuple[Pending, OldResult]] = []
        while self._candidates:
            result = self._results[index := self._candidates[0]]
            held = self._held[result.digest]
            if held and result.origin not in self._used:
                if matches and not (self._is_first_unused(index) and result.rank in held):
                    break
                rank = result.rank if result.rank in held else next(iter(held))
                matches.append((held.pop(rank), result))
                self._used.add(result.origin)
            heapq.heappop(self._candidates)
            if held:
                self._nominate(result.digest)
        return matches

    def take_unmatched(self) -> list[Order]:
        """The calls that must start fresh. Timers are running already."""
        held, self._held = self._held, defaultdict(dict)
        orders = (item for equals in held.values() for item in equals.values())
        return sorted((o for o in orders if isinstance(o, Order)), key=lambda order: order.seq)

    def _nominate(self, digest: str) -> None:
        indexes = self._indexes.get(digest)
        while indexes and self._results[indexes[0]].origin in self._used:
            indexes.popleft()
        if indexes:
            heapq.heappush(self._candidates, indexes[0])

    def _is_first_unused(self, index: int) -> bool:
        while self._results[self._first_unused].origin in self._used:
            self._first_unused += 1
        return index == self._first_unused


def _digest(pending: Pending) -> str:
    return pending.digest if isinstance(pending, Order) else timer_digest(pending.delay_ms)
