"""A script's pending timers. They are due by the ledger's clock, so a replay keeps their times."""

import heapq
import time

import msgspec

from workflow_engine.store.entries import TimerFired

_MAX_CLOCK_MS = 9 * 10**13  # the ledger's numbers have 14 digits


class Timers:
    def __init__(self, now_ms: int) -> None:
        self._offset_ms = now_ms - time.monotonic() * 1000
        self._pending: dict[int, TimerFired] = {}
        self._by_due_time: list[tuple[int, int]] = []

    def set(self, timer: TimerFired, set_at_ms: int) -> None:
        self._pending[timer.timer] = timer
        heapq.heappush(self._by_due_time, (set_at_ms + timer.delay_ms, timer.timer))

    def clear(self, timer: int) -> TimerFired | None:
        return self._pending.pop(timer, None)

    def next_due_ms(self) -> int | None:
        while self._by_due_time and self._by_due_time[0][1] not in self._pending:
            heapq.heappop(self._by_due_time)
        return self._by_due_time[0][0] if self._by_due_time else None

    def seconds_to_next(self) -> float | None:
        due_ms = self.next_due_ms()
        return None if due_ms is None else (due_ms - self._offset_ms) / 1000 - time.monotonic()

    def take_due(self) -> list[TimerFired]:
        due = []
        while (seconds := self.seconds_to_next()) is not None and seconds <= 0:
            due.append(self._pending.pop(self._by_due_time[0][1]))
        return due

    def skip_to_next(self) -> list[TimerFired]:
        """Returns the next timer, if there is one, with the time at which it would have fired."""
        if self.seconds_to_next() is None:
            return []
        due_ms, timer = self._by_due_time[0]
        return [msgspec.structs.replace(self._pending.pop(timer), clock=min(due_ms, _MAX_CLOCK_MS))]
