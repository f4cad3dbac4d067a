"""What a run tells its listeners.

Under every fault a run has one `Start` first and one `End` last, and each `AgentStart` has
exactly one `AgentEnd`, with the same seq, label, phase and child id.
"""

from typing import Literal, get_args

from pydantic import Field

from workflow_engine.core.models import JsonModel
from workflow_engine.core.options import Permission
from workflow_engine.core.results import StopReason, Totals, Usage
from workflow_engine.core.runs import Meta
from workflow_engine.core.workspaces import Workspace

CallOutcome = Literal["completed", "failed", "cancelled"]


class _Event(JsonModel):
    type: str
    run_id: str
    time: int


class Start(_Event):
    type: Literal["workflow/start"]
    meta: Meta
    parent: str | None = None
    workspace: Workspace | None = None
    repositories: int | None = None
    rights: list[Permission] = []
    dry_run: bool | None = None


class PhaseChange(_Event):
    type: Literal["workflow/phase"]
    title: str


class Log(_Event):
    type: Literal["workflow/log"]
    message: str


class _CallEvent(_Event):
    seq: int
    label: str
    phase: str | None = None
    child_id: str
    """The call's Celery task id."""
    child_run_id: str | None = None
    """The run that it stands for, in a run that has many repositories."""
    worker: str
    parent: str | None = None


class AgentStart(_CallEvent):
    type: Literal["workflow/agent-start"]
    is_question: bool | None = None
    """Whether it is an `ask()`, which waits for a person."""


class AgentRetry(_CallEvent):
    type: Literal["workflow/agent-retry"]
    attempt: int
    reason: str


class AgentEnd(_CallEvent):
    type: Literal["workflow/agent-end"]
    outcome: CallOutcome
    usage: Usage = Field(default_factory=Usage)
    model: str | None = None
    error: str | None = None
    exit_code: int | None = None
    """That of a `shell()`, if it is not 0."""
    reused: bool | None = None
    continued: bool | None = None
    """Whether it went on from the turns of an earlier run."""
    branch: str | None = None
    """Where an isolated call's edits are."""


class End(Totals, _Event):
    type: Literal["workflow/end"]
    stop_reason: StopReason


Event = Start | PhaseChange | Log | AgentStart | AgentRetry | AgentEnd | End

EVENT_TYPES: dict[str, type[Event]] = {
    get_args(model.__annotations__["type"])[0]: model for model in get_args(Event)
}
