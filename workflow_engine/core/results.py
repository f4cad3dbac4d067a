"""How a run stands, and how it ended."""

from typing import Any, Literal

from workflow_engine.core.errors import ErrorCode
from workflow_engine.core.models import JsonModel
from workflow_engine.core.usage import Usage
from workflow_engine.core.workspaces import Changes

StopReason = Literal["completed", "error", "cancelled"]

Status = Literal["queued", "running", "stopping", "interrupted"] | StopReason
"""queued → running → stopping → the stop reason, or `interrupted` for an embedded run whose
process is gone. `stopping` has its outcome, and waits for calls or for its workspace."""


class Totals(JsonModel):
    run_id: str
    agents_started: int = 0
    agents_failed: int = 0
    items_dropped: int = 0
    usage: Usage = Usage()
    """What this run paid for: lost attempts count, and reused calls do not."""
    error: str | None = None
    error_code: ErrorCode | None = None
    changes: Changes | None = None
    """What it edited in a git workspace."""
    dry_run: bool | None = None


class RunResult(Totals):
    stop_reason: StopReason
    value: Any = None

    def to_json(self) -> dict[str, Any]:
        # The value is JSON already, and may hold what pydantic refuses: half a surrogate pair.
        totals = self.model_dump(mode="json", exclude_none=True, exclude={"value"})
        return totals | {"value": self.value}


class RunSummary(Totals):
    name: str
    status: Status
    started_at: int
    """Milliseconds since the epoch, on Redis's clock, like every time here."""
    ended_at: int | None = None
    resumed_from: str | None = None

    @property
    def settled(self) -> bool:
        return self.ended_at is not None
