"""Folds a run's events into its progress. The pages, the terminal and the MCP tools show it."""

from collections import Counter, defaultdict, deque
from typing import Literal

from pydantic import Field

from workflow_engine.core import events
from workflow_engine.core.models import JsonModel
from workflow_engine.core.results import Usage, exit_words
from workflow_engine.store.entries import Entry

_RESULT_FIELDS = ("outcome", "usage", "model", "error", "branch", "continued", "exit_code")
_MAX_LOG_LINES = 500

CallState = (
    Literal["queued", "running", "asking", "exited", "reused", "unstarted"] | events.CallOutcome
)
"""A call that has lost its worker, or is parked, is `queued` again. One that was still waiting for
its first worker when the run stopped is `unstarted`. A command that exits with another code than
0 is `exited`."""


class LostAttempt(JsonModel):
    worker: str
    started_at: int
    ended_at: int
    """When the next attempt started."""
    reason: str


class CallSummary(JsonModel):
    seq: int
    label: str
    phase: str | None = None
    child_id: str
    state: CallState = "running"
    is_question: bool | None = None
    worker: str | None = None
    attempts: int = 1
    lost_attempts: list[LostAttempt] | None = None
    started_at: int | None = None
    ended_at: int | None = None
    outcome: events.CallOutcome | None = None
    """None until the call has ended."""
    usage: Usage = Field(default_factory=Usage)
    model: str | None = None
    error: str | None = None
    exit_code: int | None = None
    """That of a `shell()`, if it is not 0."""
    reused: bool = False
    continued: bool | None = None
    branch: str | None = None
    commit: str | None = None
    """The commit that its edits landed as."""

    @property
    def problem(self) -> str | None:
        return self.error or exit_words(self.exit_code)

    @property
    def attempt_started_at(self) -> int | None:
        return self.lost_attempts[-1].ended_at if self.lost_attempts else self.started_at


class Progress:
    def __init__(self) -> None:
        self.start: events.Start | None = None
        self.ended_at: int | None = None
        self.phase = ""
        self.logs: deque[events.Log] = deque(maxlen=_MAX_LOG_LINES)
        self.log_count = 0
        self.calls: dict[int, CallSummary] = {}
        self.open: dict[int, CallSummary] = {}
        """The calls that have started and not ended."""
        self.states: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        """How many of each phase's calls are in each state."""
        self.usage = Usage()
        """What the calls that have ended were paid, leaving out those that were reused."""
        self.saved = Usage()
        """What the reused calls cost when they were made."""

    def add(self, event: events.Event) -> None:
        match event:
            case events.Start():
                self.start = event
                self.states.update({phase.title: Counter() for phase in event.meta.phases or ()})
            case events.PhaseChange():
                self.phase = event.title
                self.states.setdefault(event.title, Counter())
            case events.Log():
                self.logs.append(event)
                self.log_count += 1
            case events.AgentStart():
                state: CallState = "asking" if event.is_question else "running"
                self.open[event.seq] = CallSummary(
                    **vars(event), state=state, started_at=event.time
                )
                self.put(self.open[event.seq])
            case events.AgentRetry() if retried := self.open.get(event.seq):
                self._retry_call(retried, event)
            case events.AgentEnd() if ended := self.open.pop(event.seq, None):
                self._end_call(ended, event)
            case events.End():
                self.ended_at = event.time

    def put(self, call: CallSummary) -> None:
        """Adds a call, in place of any that has its seq."""
        if old := self.calls.get(call.seq):
            self.states[old.phase][old.state] -= 1
        self.calls[call.seq] = call
        self.states[call.phase][call.state] += 1

    def move(self, call: CallSummary, state: CallState) -> None:
        self.states[call.phase][call.state] -= 1
        self.states[call.phase][state] += 1
        call.state = state

    def _retry_call(self, call: CallSummary, retry: events.AgentRetry) -> None:
        lost = LostAttempt(
            worker=call.worker or "",
            started_at=call.attempt_started_at or retry.time,
            ended_at=retry.time,
            reason=retry.reason,
        )
        call.lost_attempts = [*(call.lost_attempts or ()), lost]
        call.worker, call.attempts = retry.worker, retry.attempt
        self.move(call, "running")

    def _end_call(self, call: CallSummary, end: events.AgentEnd) -> None:
        call.ended_at, call.reused, call.worker = end.time, bool(end.reused), end.worker
        for name in _RESULT_FIELDS:
            setattr(call, name, getattr(end, name))
        self.move(call, "reused" if call.reused else "exited" if call.exit_code else end.outcome)
        if call.reused:
            self.saved += call.usage
        else:
            self.usage += call.usage


def event_of(entry: Entry) -> events.Event | None:
    """Returns the public event that a ledger entry is, if it is one."""
    model = events.EVENT_TYPES.get(str(entry.__struct_config__.tag))
    return model.model_validate_json(entry.text) if model else None
