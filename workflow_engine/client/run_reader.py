"""Keeps a run's progress up to date, reading each entry of its ledger once."""

import asyncio

from workflow_engine.client.progress import CallState, CallSummary, Progress, event_of
from workflow_engine.core.queues import task_id
from workflow_engine.core.runs import new_id
from workflow_engine.store.entries import CallEnded, CallRetried, CallStarted, Entry, ItemDropped
from workflow_engine.store.ledger import RewoundError
from workflow_engine.store.records import Cursor, RunRecord
from workflow_engine.store.runs import RunStore

_MAX_READERS = 32


class RunReader:
    """Adds to the events what only the store knows: which calls are queued, and what landed."""

    record: RunRecord

    def __init__(self, runs: RunStore, run_id: str) -> None:
        self.run_id = run_id
        self._runs = runs
        self._lock = asyncio.Lock()
        self._start_over()

    @property
    def cursor(self) -> str:
        """Returns a name for what has been read so far, to pass to `changed_since`."""
        return f"{self._epoch}-{self._revision}"

    def changed_since(self, cursor: str | None) -> list[CallSummary] | None:
        """Returns None if the cursor is another reader's, or Redis has since lost entries."""
        epoch, _, revision = (cursor or "").partition("-")
        if epoch != self._epoch or not revision.isdecimal():
            return None
        seen = int(revision)
        return [self.progress.calls[seq] for seq, at in self._changed_at.items() if at > seen]

    async def refresh(self) -> None:
        async with self._lock:
            # Read first, so that the ledger of a run that has ended is whole.
            record = await self._runs.record(self.run_id)
            try:
                await self._read_ledger()
            except RewoundError:
                self._start_over()
                await self._read_ledger()
            await self._read_open_calls(record)
            self.record = record

    async def end_of(self, seq: int) -> CallEnded | None:
        """Reads a call's end again, since answers are too large to keep."""
        if seq in self._before_ends:
            async for entry in self._runs.entries(self.run_id, self._before_ends[seq]):
                return entry if isinstance(entry, CallEnded) else None
        return None

    def _start_over(self) -> None:
        self.progress = Progress()
        self.dropped: list[str] = []
        self._epoch, self._revision = new_id(), 0
        self._seen = Cursor(position=0, time=0)
        self._changed_at: dict[int, int] = {}
        self._before_ends: dict[int, Cursor] = {}

    async def _read_ledger(self) -> None:
        async for entry in self._runs.entries(self.run_id, self._seen):
            self._add(entry)
            self._seen = Cursor(position=entry.position, time=entry.time)

    def _add(self, entry: Entry) -> None:
        if isinstance(entry, ItemDropped):
            self.dropped.append(entry.reason)
        elif event := event_of(entry):
            self.progress.add(event)
        if isinstance(entry, CallStarted | CallRetried | CallEnded):
            self._note_change(entry.seq)
        if isinstance(entry, CallEnded):
            self._before_ends[entry.seq] = self._seen
            self.progress.calls[entry.seq].commit = entry.landed.commit if entry.landed else None

    async def _read_open_calls(self, record: RunRecord) -> None:
        progress = self.progress
        unknown = [seq for seq in range(1, record.agents_started + 1) if seq not in progress.calls]
        jobs = await self._runs.jobs(self.run_id, [*progress.open, *unknown])
        for seq in unknown:
            if call := jobs.get(seq) or await self._runs.call(self.run_id, seq):
                names = {"seq": seq, "label": call.label, "phase": call.phase}
                child_id = task_id(self.run_id, seq)
                progress.put(CallSummary(**names, child_id=child_id, state="queued", attempts=0))
                self._note_change(seq)
        for seq in progress.open.keys() & jobs.keys():
            if not progress.calls[seq].is_question:
                is_running = jobs[seq].state == "running" and not record.is_abandoned
                self._move(progress.calls[seq], "running" if is_running else "queued")
        if record.stop_reason:
            for summary in progress.calls.values():
                if not summary.attempts:
                    self._move(summary, "unstarted")

    def _move(self, call: CallSummary, state: CallState) -> None:
        if call.state != state:
            self.progress.move(call, state)
            self._note_change(call.seq)

    def _note_change(self, seq: int) -> None:
        self._revision += 1
        self._changed_at[seq] = self._revision


class RunReaders:
    """Keeps the readers of the runs that were last asked about, for a server."""

    def __init__(self) -> None:
        self._readers: dict[str, RunReader] = {}

    async def read(self, runs: RunStore, run_id: str) -> RunReader:
        """Returns an up-to-date reader of the run whose id starts with `run_id`."""
        run_id = await runs.resolve(run_id)
        reader = self._readers.pop(run_id, RunReader(runs, run_id))
        self._readers[run_id] = reader
        if len(self._readers) > _MAX_READERS:
            del self._readers[next(iter(self._readers))]
        await reader.refresh()
        return reader
