"""Folds a run's events into its progress. The terminal, the MCP tools and the reports show it."""

from collections import Counter, defaultdict

from workflow_engine.core import events
from workflow_engine.core.models import JsonModel
from workflow_engine.core.results import Usage
from workflow_engine.store.entries import Entry

_RESULT_FIELDS = ("outcome", "usage", "model", "error", "branch", "continued")


class CallSummary(JsonModel):
    seq: int
    label: str
    phase: str | None = None
    child_id: str
    worker: str
    attempts: int = 1
    started_at: int
    ended_at: int | None = None
    outcome: events.CallOutcome | None = None
    """None while the call is running."""
    usage: Usage = Usage()
    model: str | None = None
    error: str | None = None
    reused: bool = False
    continued: bool | None = None
    branch: str | None = None

    @property
    def state(self) -> str:
        return "reused" if self.reused else self.outcome or "running"


class Progress:
    def __init__(self) -> None:
        self.started_at: int | None = None
        self.ended_at: int | None = None
        self.phase = ""
        self.last_log = ""
        self.calls: dict[int, CallSummary] = {}
        self.running: dict[int, CallSummary] = {}
        self.states: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        """How many of each phase's calls are in each state."""
        self.usage = Usage()
        """What the calls that have ended were paid, leaving out those that were reused."""

    def add(self, event: events.Event) -> None:
        match event:
            case events.Start():
                self.started_at = event.time
            case events.PhaseChange():
                self.phase = event.title
                self.states.setdefault(event.title, Counter())
            case events.Log():
                self.last_log = event.message
            case events.AgentStart():
                call = CallSummary(**dict(event), started_at=event.time)
                self.calls[call.seq] = self.running[call.seq] = call
                self.states[call.phase]["running"] += 1
            case events.AgentRetry() if retried := self.running.get(event.seq):
                retried.worker, retried.attempts = event.worker, event.attempt
            case events.AgentEnd() if ended := self.running.pop(event.seq, None):
                self._end_call(ended, event)
            case events.End():
                self.ended_at = event.time

    def count(self, state: str) -> int:
        return sum(counts[state] for counts in self.states.values())

    def _end_call(self, call: CallSummary, end: events.AgentEnd) -> None:
        call.ended_at, call.reused = end.time, bool(end.reused)
        for name in _RESULT_FIELDS:
            setattr(call, name, getattr(end, name))
        self.states[call.phase].update({"running": -1, call.state: 1})
        if not call.reused:
            self.usage += call.usage


def event_of(entry: Entry) -> events.Event | None:
    """Returns the public event that a ledger entry is, if it is one."""
    model = events.EVENT_TYPES.get(str(entry.__struct_config__.tag))
    return model.model_validate_json(entry.text) if model else None
