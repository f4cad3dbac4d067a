"""What a script has asked for and the store does not know yet. It does no I/O."""

import hashlib
from collections.abc import Sequence

import msgspec

from workflow_engine.core.calls import Call, can_edit
from workflow_engine.core.errors import ErrorCode
from workflow_engine.core.queues import DEFAULT_POOL, queue_name
from workflow_engine.core.schemas import schema_fault
from workflow_engine.runtime.runs.prefixes import SharedPrefixes
from workflow_engine.runtime.runs.reuse import History, OldResult, Pending, Reuse
from workflow_engine.runtime.runs.timers import Timers
from workflow_engine.script import messages
from workflow_engine.store import codec
from workflow_engine.store.entries import CallEnded, Entry, TimerFired
from workflow_engine.store.jobs import ClaimedRun
from workflow_engine.store.records import Note, OpenQuestion, RunOutcome, ScheduleCall

# These stop a run that can be resumed, so the calls it is paying for are left to finish.
_DRAINING = {
    ErrorCode.AGENT_CAP,
    ErrorCode.BUDGET_EXCEEDED,
    ErrorCode.AGENT_START,
    ErrorCode.AGENT_RESULT,
}


class Outbox:
    def __init__(self, run: ClaimedRun, recorded: dict[int, str], history: History) -> None:
        """`recorded` has the digests of the calls that the script made before a recovery."""
        self.outcome: RunOutcome | None = None
        self.timers = Timers(run.now)
        self.items_skipped = 0
        self._run = run
        self._recorded = recorded
        self._reuse = Reuse(history, run.config.workspace.base if run.config.workspace else None)
        self._prefixes = SharedPrefixes(run.config)
        self._notes: list[Note] = []
        self._note_count = 0
        self._awaited = 0
        """The number of calls and skipped timers whose entries the script has yet to get."""

    def put(self, outputs: list[messages.Output], causes: Sequence[Entry]) -> None:
        """Takes what the script did when it was given `causes`."""
        for entry in causes:
            if isinstance(entry, CallEnded):
                self._prefixes.end(entry.seq, entry.time, was_sent=not entry.origin)
        for output in outputs:
            if self.outcome is None:
                self._put(output, causes)
        for entry in causes:
            if isinstance(entry, CallEnded | TimerFired):
                self._reuse.observe(entry)
                self._awaited = max(self._awaited - 1, 0)
            if isinstance(entry, TimerFired):
                self._clear_timer(entry.timer)

    def take_notes(self) -> list[Note]:
        notes, self._notes = self._notes, []
        return notes

    def take_steps(self) -> tuple[list[Pending], bool]:
        """Returns the steps to commit, and whether they are reused.

        The script must be up to date.
        """
        if self._recorded and not (self.outcome and self.outcome.error):
            self._diverge(f"it did not make call {min(self._recorded)} again")
        if self.outcome and self.outcome.error_code == ErrorCode.AGENT_CAP:
            return [], False  # No part of a fan-out starts if the cap refuses the rest.
        if self.outcome:
            return [*self._reuse.take_unmatched()], False
        if matches := self._reuse.take_matches():
            return [self._reusing(pending, old) for pending, old in matches], True
        fresh = self._reuse.take_unmatched()
        self._refuse_to_repeat_edits(fresh)
        self._mark_shared_prefixes(fresh)
        return [*fresh, *self._due_timers()], False

    def _mark_shared_prefixes(self, calls: list[ScheduleCall]) -> None:
        lengths = self._prefixes.choose(call.seq for call in calls)
        for scheduled in calls:
            if (length := lengths.get(scheduled.seq)) is not None:
                call = codec.decode(scheduled.call.encode(), Call)
                scheduled.call = codec.as_text(msgspec.structs.replace(call, shared_prefix=length))

    def _due_timers(self) -> list[TimerFired]:
        if not self._run.config.dry_run:
            return self.timers.take_due()
        # A dry run skips ahead only when it waits for nothing else, so no timer wins a race.
        skipped = [] if self._awaited else self.timers.skip_to_next()
        self._awaited += len(skipped)
        return skipped

    def _refuse_to_repeat_edits(self, calls: list[ScheduleCall]) -> None:
        repeated = (call for call in calls if self._reuse.would_repeat_an_edit(call.digest))
        if not self._run.bundle.may_repeat_edits and (call := next(repeated, None)):
            error = (
                f"call {call.seq} ({call.label}) has edited this folder already, and would now "
                "do so again, since it follows a call that ran afresh. Undo its edits if need be, "
                f"and then `wfe resume {self._run.record.run_id} --force`"
            )
            self.outcome = RunOutcome(stop_reason="error", error=error, drain=True)

    def _put(self, output: messages.Output, causes: Sequence[Entry]) -> None:
        match output:
            case messages.Called(call):
                self._prefixes.add(call, causes[-1].time)
                self._put_call(call)
            case messages.Narrated("phase", title):
                self._put_note(type="workflow/phase", title=title)
            case messages.Narrated("log", message):
                self._put_note(type="workflow/log", message=message)
            case messages.Dropped(reason):
                self._put_note(type="dropped", reason=reason)
            case messages.Skipped():
                self.items_skipped += 1
            case messages.TimerSet(timer_id, delay_ms, cause):
                timer = TimerFired(timer=timer_id, delay_ms=delay_ms)
                self.timers.set(timer, causes[cause].time)
                self._reuse.hold(timer, rank=timer_id)
            case messages.TimerCleared(timer_id):
                self._clear_timer(timer_id)
            case messages.Returned(value, warning):
                if warning:
                    self._put_note(type="workflow/log", message=warning)
                self.outcome = RunOutcome(stop_reason="completed", value=value)
            case messages.Threw(error, code):
                drain = code in _DRAINING
                self.outcome = RunOutcome(
                    stop_reason="error", error=error, error_code=code, drain=drain
                )

    def _put_call(self, call: Call) -> None:
        digest = self._digest(call)
        rank = self._reuse.rank(digest)
        self._awaited += 1
        if recorded := self._recorded.pop(call.seq, None):
            if recorded != digest:
                self._diverge(f"call {call.seq} ({call.label}) is not the one it made before")
            return
        if self._run.config.cache and call.kind == "agent" and not call.verify:
            call = msgspec.structs.replace(call, cache_key=self._cache_key(digest, rank))
        is_resumed = self._run.record.resumed_from is not None
        scheduled = ScheduleCall(
            seq=call.seq,
            label=call.label,
            phase=call.phase,
            call=codec.as_text(call),
            digest=digest,
            queue=queue_name("agents", self._pool_of(call)),
            model=self._run.config.model_asked_by(call),
            ends_reuse=is_resumed and self._reuse.is_new(digest, rank),
            may_act=is_resumed and can_edit(self._run.config.rights_of(call)),
        )
        if call.kind == "ask":
            self._make_question(scheduled, call)
        self._reuse.hold(scheduled, rank)

    def _make_question(self, scheduled: ScheduleCall, call: Call) -> None:
        scheduled.may_act = False
        if call.schema is not None and (fault := schema_fault(call.schema)):
            error = f"the schema of question {call.seq} ({call.label}) cannot be used: {fault}"
            self.outcome = RunOutcome(stop_reason="error", error=error, drain=True)
        if self.outcome or not self._run.config.dry_run:  # A dry run's provider fills it in.
            scheduled.question = OpenQuestion(timeout_ms=call.timeout_ms)

    def _put_note(self, **entry: str) -> None:
        self._note_count += 1
        if self._note_count > self._run.record.notes:
            self._notes.append(Note(ordinal=self._note_count, entry=entry))

    def _clear_timer(self, timer_id: int) -> None:
        if timer := self.timers.clear(timer_id):
            self._reuse.withdraw(timer)

    def _pool_of(self, call: Call) -> str:
        """Returns a call's pool. An embedded run's private pool serves all of its calls."""
        own = self._run.record.pool
        return (call.pool or self._run.config.pool) if own == DEFAULT_POOL else own

    def _digest(self, call: Call) -> str:
        """Returns a hash that is equal for calls with the same prompt, options and rights."""
        request = msgspec.structs.replace(call, seq=0, label="", phase=None)
        config = self._run.config
        agent_type = call.agent_type and config.agent_type_of(call)
        # A resume may lift the sandbox, and still reuse what succeeded inside it.
        rights = config.rights_of(call) - {"network", "host"}
        parts = [request, sorted(rights), agent_type and agent_type.to_json()]
        identity = msgspec.json.encode(parts, order="sorted")
        return hashlib.blake2b(identity, digest_size=16).hexdigest()

    def _cache_key(self, digest: str, rank: int) -> str:
        """The rank keeps equal calls apart, since a script makes those to get several samples."""
        workspace = self._run.config.workspace
        return f"{digest} {rank} {workspace.address if workspace else ''}"

    def _reusing(self, pending: Pending, old: OldResult) -> Pending:
        if isinstance(old.entry, CallEnded):
            reused = old.entry.as_reused(old.origin)
            return msgspec.structs.replace(pending, reused=reused, ends_reuse=False)
        assert isinstance(pending, TimerFired)
        self.timers.clear(pending.timer)
        clock = old.entry.clock or old.entry.time
        return msgspec.structs.replace(pending, clock=clock, origin=old.origin)

    def _diverge(self, how: str) -> None:
        error = (
            f"the script took another path when it was replayed after a failure: {how}. "
            f"`wfe resume {self._run.record.run_id}` reuses the results that still apply"
        )
        self.outcome = RunOutcome(stop_reason="error", error=error, drain=True)
