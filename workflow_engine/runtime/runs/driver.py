"""Drives one run: its script is given the ledger, and what the script does is committed.

Nothing else reaches the script. So a first execution and a recovery are the same loop,
begun on a ledger that is empty or not.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

from workflow_engine.core.runs import RunConfig, Script, ScriptBundle
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import GitWorkspace, Workspace
from workflow_engine.policy.pull_requests import stop_unless_forge_is_usable
from workflow_engine.policy.runs import publish_and_settle
from workflow_engine.runtime.calls.feedback import upstream_conflict
from workflow_engine.runtime.runs.outbox import Outbox
from workflow_engine.runtime.runs.reuse import Pending, load_history
from workflow_engine.script import messages
from workflow_engine.script.pool import ScriptPool, ScriptProcess, ScriptProcessDied
from workflow_engine.store.bundles import RunBundles
from workflow_engine.store.entries import (
    CallEnded,
    Entry,
    LimitsChanged,
    PublishDue,
    RunEnded,
    RunStarted,
    TimerFired,
)
from workflow_engine.store.jobs import ClaimedRun
from workflow_engine.store.ledger import LedgerReader
from workflow_engine.store.pushes import PushCounter
from workflow_engine.store.records import Claim, CommitBase, Cursor, Note, ScheduleCall
from workflow_engine.store.store import Store
from workflow_engine.workspace.runs import RunWorkspace

_Input = CallEnded | TimerFired | LimitsChanged

# Redis does nothing else during a commit, so a large one goes in pieces, with claims in between.
_MAX_ITEMS = 100
_IDLE_SECONDS = 2
_IDLE_SECONDS_AN_ENTRY = 0.005  # waking replays the ledger, so a long one is parked later
_MAX_SECONDS_BETWEEN_TRIES = 30
_MAX_BYTES = 4 * 1024 * 1024


async def drive(
    store: Store, scripts: ScriptPool, settings: Settings, claim: Claim, run: ClaimedRun
) -> RunEnded | None:
    """Runs the script to the run's end and returns that entry, or None once it is parked."""
    await stop_unless_forge_is_usable(store.runs, settings, run.record, run.config)
    recorded = await store.runs.digests(claim.run_id) if run.record.agents_started else {}
    history = await load_history(store.runs, run.record.resumed_from)
    bundles = RunBundles(store.runs, claim.run_id)
    limit = PushCounter(store.runs, settings)
    workspace = RunWorkspace(
        run.config.workspace, claim.run_id, settings, bundles, push_limit=limit
    )
    if base := workspace.writable_base:
        for head in set(history.heads) - {base}:
            await workspace.inherit(head)
    script = await scripts.open(*run.bundle.texts)
    with closing(script), store.runs.reader(claim.run_id) as ledger:
        outbox = Outbox(run, recorded, history)
        return await _Driver(store, claim, run, script, ledger, outbox, workspace).run()


class _Driver:
    def __init__(
        self,
        store: Store,
        claim: Claim,
        run: ClaimedRun,
        script: ScriptProcess,
        ledger: LedgerReader,
        outbox: Outbox,
        workspace: RunWorkspace,
    ) -> None:
        self._store = store
        self._claim = claim
        self._run = run
        self._script = script
        self._ledger = ledger
        self._outbox = outbox
        self._workspace = workspace
        self._skipped_ms = 0
        self._calls = run.record.agents_started
        self._notes = run.record.notes
        self._items_skipped = run.record.items_skipped or 0
        # The script must have seen this much of the ledger before anything more is decided.
        self._up_to_date_at = run.record.length if run.record.length > 1 else 0
        self._is_live = run.record.stop_reason is None
        self._has_died = False
        self._open_calls = run.record.agents_started
        self._length = run.record.length
        self._idle_since = self._tried_parking_at = time.monotonic()
        script.on_death(self._on_death)

    async def run(self) -> RunEnded | None:
        start = RunStarted(time=self._run.record.started_at)
        if self._length == 1:  # Its start is all that there is to read.
            self._ledger.seen = Cursor(position=1, time=start.time)
        await self._give([begin_of(self._run.bundle, self._run.config, start.time)], [start])
        must_check = False
        while True:
            if self._ledger.seen.position >= self._up_to_date_at:
                await self._commit(must_check)
                if await self._park_if_idle():
                    return None
            entries = await self._next_entries()
            if entries and isinstance(last := entries[-1], RunEnded):
                return last
            if any(isinstance(entry, PublishDue) for entry in entries):
                self._is_live = False
                await publish_and_settle(self._store.runs, self._workspace, self._claim.run_id)
            if causes := [self._on_time(entry) for entry in entries if isinstance(entry, _Input)]:
                await self._give([_as_input(entry) for entry in causes], causes)
            self._open_calls -= sum(isinstance(entry, CallEnded) for entry in causes)
            must_check = not entries  # after a reconnection, Redis may have lost some commits

    def _on_time(self, entry: _Input) -> _Input:
        """Moves an entry's time ahead by the waits that a dry run has skipped."""
        if self._run.config.dry_run and not (isinstance(entry, LimitsChanged) or entry.origin):
            self._skipped_ms = max(self._skipped_ms, (entry.clock or 0) - entry.time)
            entry.time, entry.clock = entry.time + self._skipped_ms, None
        return entry

    async def _give(self, inputs: list[messages.Input], causes: Sequence[Entry]) -> None:
        if self._is_live:
            self._outbox.put(await self._script.step(inputs), causes)
        if self._outbox.outcome:
            self._is_live = False
            self._script.close()

    def _seconds_until_parking(self) -> float | None:
        """Returns when to try to park the script, or None while a timer is due too soon."""
        patience = _IDLE_SECONDS + _IDLE_SECONDS_AN_ENTRY * self._ledger.seen.position
        timer = self._outbox.timers.seconds_to_next()
        if self._ledger.seen.position < self._length or (timer is not None and timer < patience):
            return None
        waited = self._tried_parking_at - self._idle_since
        if timer is not None and not self._open_calls and waited <= 0:
            return 0
        pause = max(patience, min(waited, _MAX_SECONDS_BETWEEN_TRIES))
        return max(self._tried_parking_at, self._idle_since) + pause - time.monotonic()

    async def _park_if_idle(self) -> bool:
        seconds = self._seconds_until_parking() if self._may_wait() else None
        if seconds is None or seconds > 0:
            return False
        self._tried_parking_at = time.monotonic()
        position, wake_at = self._ledger.seen.position, self._outbox.timers.next_due_ms()
        return await self._store.jobs.park_script(self._claim, position, wake_at)

    def _may_wait(self) -> bool:
        is_up_to_date = self._ledger.seen.position >= self._up_to_date_at
        return self._is_live and is_up_to_date and not self._run.config.dry_run

    async def _next_entries(self) -> list[Entry]:
        alarm = None
        if self._may_wait():
            times = (self._outbox.timers.seconds_to_next(), self._seconds_until_parking())
            if (seconds := min((t for t in times if t is not None), default=None)) is not None:
                alarm = asyncio.get_running_loop().call_later(seconds, self._ledger.wake)
        try:
            entries = await self._ledger.next_entries()
        finally:
            if alarm:
                alarm.cancel()
        if self._has_died and self._is_live:
            raise ScriptProcessDied
        if entries:
            self._idle_since = time.monotonic()
        return entries

    async def _commit(self, even_if_empty: bool) -> None:
        if self._run.record.stop_reason:
            return
        steps, are_reused = self._outbox.take_steps()
        if are_reused:
            await self._reapply(steps)
        *pieces, last = _pieces(self._outbox.take_notes(), steps)
        has_skipped = self._outbox.items_skipped > self._items_skipped
        if not (even_if_empty or any(last) or self._outbox.outcome or has_skipped):
            return
        self._items_skipped = self._outbox.items_skipped
        for notes, steps in [*pieces, last]:
            outcome = self._outbox.outcome if steps is last[1] else None
            last_seen, subscriptions = self._ledger.seen, self._ledger.subscriptions
            seen = CommitBase(
                position=last_seen.position,
                time=last_seen.time,
                calls=self._calls,
                notes=self._notes,
                items_skipped=self._items_skipped,
            )
            length = await self._store.jobs.commit(self._claim, seen, notes, steps, outcome)
            self._ledger.note_check(length, subscriptions)
            self._notes += len(notes)
            calls = sum(isinstance(step, ScheduleCall) for step in steps)
            self._calls, self._open_calls = self._calls + calls, self._open_calls + calls
        self._length = length
        if are_reused:
            self._up_to_date_at = length

    async def _reapply(self, steps: list[Pending]) -> None:
        """Puts reused calls' commits on the head. One that does not apply runs afresh."""
        head = None
        if self._workspace.writable_base:
            head = (await self._store.runs.record(self._claim.run_id)).head
        for step in steps:
            if isinstance(step, ScheduleCall) and step.reused and step.reused.landed:
                if head is None:  # a dry run has no workspace
                    step.reused.landed = None
                elif landed := await self._workspace.reapply(step.reused.landed, head):
                    step.reused.landed, head = landed, landed.commit
                else:
                    step.reused, step.ends_reuse = None, True

    def _on_death(self) -> None:
        self._has_died = True
        self._ledger.wake()


def begin_of(bundle: ScriptBundle, config: RunConfig, started_at: int) -> messages.Begin:
    return messages.Begin(
        clock=bundle.clock or started_at,
        source=_as_source(bundle.script),
        args=bundle.args,
        seed=bundle.seed,
        rules=bundle.rules,
        limits=config.limits.model_dump(),
        limits_at_maximum=config.limits.at_maximum,
        budget=config.budget,
        may_shell=config.may_shell,
        merge=_merge_of(config.workspace),
        workflows={name: _as_source(script) for name, script in bundle.workflows.items()},
    )


def _merge_of(workspace: Workspace | None) -> dict[str, str] | None:
    if not (isinstance(workspace, GitWorkspace) and (conflict := workspace.conflict)):
        return None
    return {"prompt": upstream_conflict(conflict.files), "commit": conflict.commit}


def _as_source(script: Script) -> messages.Source:
    return messages.Source.of(script.text, script.file)


def _as_input(entry: _Input) -> messages.Input:
    if isinstance(entry, LimitsChanged):
        return messages.LimitsInput(entry.time, entry.budget, entry.max_total_agents)
    clock = entry.clock or entry.time
    if isinstance(entry, TimerFired):
        return messages.TimerInput(clock, entry.timer)
    return messages.CallInput(
        clock,
        entry.seq,
        value=entry.value or "null",
        output_tokens=entry.usage.output_tokens if entry.usage else 0,
        error_code=entry.error_code,
        error=entry.error,
        kind=(entry.kind or "refused") if entry.outcome == "failed" else None,
    )


def _pieces(notes: list[Note], steps: list[Pending]) -> Iterator[tuple[list[Note], list[Pending]]]:
    """Splits a commit into pieces of bounded size. An empty commit is one empty piece."""
    piece: tuple[list[Note], list[Pending]] = [], []
    count = size = 0
    items: list[Note | Pending] = [*notes, *steps]
    for item in items:
        if count == _MAX_ITEMS or size >= _MAX_BYTES:
            yield piece
            piece, count, size = ([], []), 0, 0
        count += 1
        if isinstance(item, Note):
            piece[0].append(item)
            size += sum(map(len, item.entry.values()))
        else:
            piece[1].append(item)
            size += len(item.call) if isinstance(item, ScheduleCall) else 0
    yield piece
