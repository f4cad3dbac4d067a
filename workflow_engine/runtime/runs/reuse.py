"""The reuse rule of `wfe resume`.

The script gets the earliest unused old result that something pending matches. When nothing
matches, whatever is pending starts fresh. Reuse ends once the script is given a fresh result
that later calls may depend on: that of a call that is new, or that did edit a file or use
a tool with effects. Until then, a call that was stopped part-way goes on from its journal.
"""

import heapq
from collections import Counter, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field

from workflow_engine.core.errors import RunNotFoundError
from workflow_engine.store.entries import CallEnded, TimerFired
from workflow_engine.store.records import ScheduleCall, UnfinishedCall
from workflow_engine.store.runs import RunStore


@dataclass(frozen=True)
class OldResult:
    origin: str
    digest: str
    rank: int
    """Which of the run's equal calls it answered; for a timer, its id."""
    entry: CallEnded | TimerFired


@dataclass
class History:
    results: list[OldResult] = field(default_factory=list)
    calls: Counter[str] = field(default_factory=Counter)
    """How often each call was made, whatever became of it."""
    unfinished: dict[tuple[str, int], UnfinishedCall | None] = field(default_factory=dict)
    """By digest and rank, the latest of each call that did not complete, if it can be continued."""
    heads: list[str] = field(default_factory=list)
    """The git commits that hold the results' edits."""


def timer_digest(delay_ms: int) -> str:
    return f"timer:{delay_ms}"


async def load_history(runs: RunStore, run_id: str | None) -> History:
    """Loads a run's results, and those that it inherited and stopped before using."""
    history, used = History(), set[str | None]()
    with suppress(RunNotFoundError):  # the run before has been pruned
        while run_id:
            calls, ranks, is_reusing = Counter[str](), {}, True
            for seq, digest in sorted((await runs.digests(run_id)).items()):
                calls[digest] += 1
                ranks[seq] = digest, calls[digest]
            history.calls |= calls
            async for entry in runs.entries(run_id):
                if not isinstance(entry, CallEnded | TimerFired):
                    continue
                used.add(entry.origin)
                origin = f"{run_id}:{entry.position}"
                if isinstance(entry, TimerFired):
                    old = OldResult(origin, timer_digest(entry.delay_ms), entry.timer, entry)
                else:
                    is_reusing &= not (entry.ends_reuse and entry.outcome != "cancelled")
                    if entry.outcome != "completed":
                        call = UnfinishedCall(
                            run_id=run_id, seq=entry.seq, turns=entry.turns, head=entry.head
                        )
                        history.unfinished.setdefault(
                            ranks[entry.seq], call if entry.can_continue else None
                        )
                        continue
                    old = OldResult(origin, *ranks[entry.seq], entry)
                if origin not in used:
                    history.results.append(old)
            record = await runs.record(run_id)
            history.heads += filter(None, [record.head])
            run_id = record.resumed_from if is_reusing else None
    return history


Pending = ScheduleCall | TimerFired


class Reuse:
    def __init__(self, history: History, base: str | None = None) -> None:
        self._unfinished = dict(history.unfinished)
        self._heads = {None, base}
        self._results = history.results
        self._old_calls = history.calls
        self._calls = Counter[str]()
        self._used = set[str]()
        self._first_unused = 0
        self._indexes: defaultdict[str, deque[int]] = defaultdict(deque)
        self._edits: defaultdict[str, list[str]] = defaultdict(list)
        for index, result in enumerate(self._results):
            self._indexes[result.digest].append(index)
            if isinstance(result.entry, CallEnded) and result.entry.wrote:
                self._edits[result.digest].append(result.origin)
        self._held: defaultdict[str, dict[int, Pending]] = defaultdict(dict)
        self._candidates: list[int] = []
        """A heap with, at least, the earliest unused index of each digest that is held."""

    def rank(self, digest: str) -> int:
        """Counts a call, and returns how many equal calls the script has now made."""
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

    def withdraw(self, timer: TimerFired) -> None:
        self._held[_digest(timer)].pop(timer.timer, None)

    def observe(self, entry: CallEnded | TimerFired) -> None:
        """Takes each entry that the script is given, so that a replay comes to the same state."""
        if entry.origin:
            self._used.add(entry.origin)
            if isinstance(entry, CallEnded) and entry.landed:
                self._heads.add(entry.landed.commit)
        if isinstance(entry, CallEnded) and entry.ends_reuse:
            self._indexes.clear()
            self._candidates.clear()
            self._unfinished.clear()

    def take_matches(self) -> list[tuple[Pending, OldResult]]:
        """Returns the next match, and any after it that no new call could come before."""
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

    def take_unmatched(self) -> list[ScheduleCall]:
        """Returns the calls that must start afresh. Timers are running already."""
        held, self._held = self._held, defaultdict(dict)
        calls = []
        for digest, equals in held.items():
            for rank, call in equals.items():
                if isinstance(call, ScheduleCall):
                    call.continues = self._continuable(digest, rank)
                    calls.append(call)
        return sorted(calls, key=lambda call: call.seq)

    def _continuable(self, digest: str, rank: int) -> UnfinishedCall | None:
        """Returns the same call of the earlier run, if this run has the commit it started from."""
        old = self._unfinished.get((digest, rank))
        return old if old and (old.head in self._heads or self._heads == {None}) else None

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
    return pending.digest if isinstance(pending, ScheduleCall) else timer_digest(pending.delay_ms)
