"""The entries of a run's ledger, as the engine reads them.

Those whose type starts with `workflow/` are also public events, which core/events.py reads from
their text.
"""

from msgspec import structs

from workflow_engine.core.calls import FailureKind
from workflow_engine.core.errors import ErrorCode
from workflow_engine.core.events import CallOutcome
from workflow_engine.core.results import StopReason, Usage
from workflow_engine.core.workspaces import Landed
from workflow_engine.store.codec import Record


class CallResult(Record, kw_only=True):
    """How a call ended. An attempt makes one, the ledger stores it, and a resume reuses it."""

    outcome: CallOutcome
    value: str | None = None
    """The answer, as JSON text."""
    error: str | None = None
    error_code: ErrorCode | None = None
    """Set if the script gets an error for this call, instead of null."""
    kind: FailureKind | None = None
    exit_code: int | None = None
    """That of a `shell()`, if it is not 0."""
    raw: str | None = None
    """Whatever the agent did say, if the call failed."""
    usage: Usage | None = None
    model: str | None = None
    landed: Landed | None = None
    branch: str | None = None
    """Where an isolated call's edits are."""
    wrote: bool = False
    """Whether a folder workspace changed while the call ran."""
    acted: bool | None = None
    """Whether it edited a file or used a tool with effects, or None if its provider cannot say."""
    origin: str | None = None
    """For a reused result, the entry of the earlier run that it comes from."""
    clock: int | None = None
    """For a reused result, the time that the script first saw with it."""


class _Entry(Record, kw_only=True):
    time: int = 0
    position: int = 0
    text: bytes = b""
    """The reader fills in these last two."""


class RunStarted(_Entry, tag="workflow/start"):
    pass


class PhaseChanged(_Entry, tag="workflow/phase"):
    pass


class Logged(_Entry, tag="workflow/log"):
    pass


class ItemDropped(_Entry, kw_only=True, tag="dropped"):
    reason: str


class CallStarted(_Entry, kw_only=True, tag="workflow/agent-start"):
    seq: int


class CallRetried(_Entry, kw_only=True, tag="workflow/agent-retry"):
    seq: int


class CallEnded(CallResult, kw_only=True, tag="workflow/agent-end"):
    seq: int
    ends_reuse: bool = False
    """Whether later calls may depend on this result, and so cannot be reused."""
    turns: int = 0
    head: str | None = None
    """The commit that the edits in its journal start from."""
    time: int = 0  # A struct cannot inherit fields from two classes, so those of _Entry follow.
    position: int = 0
    text: bytes = b""

    @property
    def can_continue(self) -> bool:
        """Returns whether the call was stopped from outside, with turns to go on from."""
        was_stopped = self.outcome == "cancelled" or self.error_code or self.kind == "timeout"
        return bool(self.turns and was_stopped)

    def as_reused(self, origin: str) -> CallResult:
        result = CallResult(**{name: getattr(self, name) for name in CallResult.__struct_fields__})
        return structs.replace(result, origin=origin, clock=self.clock or self.time)


class TimerFired(_Entry, kw_only=True, tag="timer"):
    timer: int
    delay_ms: int
    origin: str | None = None
    clock: int | None = None
    """What the script's clock shows, if the timer was reused or a dry run skipped to it."""


class LimitsChanged(_Entry, kw_only=True, tag="limits"):
    """The limits that a script can see, as they are after a pause."""

    budget: int | None = None
    max_total_agents: int


class PublishDue(_Entry, tag="publish"):
    """The run has stopped, and its branch must be pushed before it can end."""


class RunEnded(_Entry, kw_only=True, tag="workflow/end"):
    stop_reason: StopReason
    error: str | None = None
    usage: Usage | None = None


Entry = (
    RunStarted
    | PhaseChanged
    | Logged
    | ItemDropped
    | CallStarted
    | CallRetried
    | CallEnded
    | TimerFired
    | LimitsChanged
    | PublishDue
    | RunEnded
)
