"""The repositories of a run that has many, and what became of each."""

import hashlib
from typing import Any

from workflow_engine.core.models import JsonModel
from workflow_engine.core.results import RunSummary
from workflow_engine.core.schedules import WorkspaceSource
from workflow_engine.core.workspaces import Workspace


class Repository(JsonModel):
    """One entry of a parent's list, with what its child needs beyond the parent's own config."""

    address: str
    """A folder or URL[#REF], without credentials."""
    workspace: Workspace | None = None
    start_ref: str | None = None
    fingerprint: str | None = None
    """Of a folder, when the parent started."""
    source: WorkspaceSource | None = None
    """Set in a schedule, whose fires resolve the workspace again."""
    earlier: str | None = None
    """The run that worked here before the parent was resumed."""
    is_done: bool = False
    """Whether that run's result stands. Otherwise the child resumes it."""


class Child(JsonModel):
    """One of a run's repositories, and the run there unless none has started."""

    workspace: str
    run: RunSummary | None = None


def child_id(parent_id: str, seq: int) -> str:
    """Returns the id of a parent's child. Any worker gets the same, so none starts it twice."""
    return hashlib.blake2b(f"{parent_id}-{seq}".encode(), digest_size=8).hexdigest()


def as_row(address: str, child: RunSummary | None, value: object) -> dict[str, Any]:
    """Returns a repository's element of the parent's value."""
    status = child and child.status
    return {
        "workspace": address,
        "runId": child and child.run_id,
        "stopReason": "error" if status == "interrupted" else status,
        "value": value,
        "changes": child and child.changes and child.changes.to_json(),
    }
