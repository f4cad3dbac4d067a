"""What is stored with a run at its start, and never changes."""

import re
import secrets

from workflow_engine.core.calls import Right
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.limits import Limits
from workflow_engine.core.meta import Meta
from workflow_engine.core.models import JsonModel


class Program(JsonModel):
    """What the run's worker executes."""

    meta: Meta
    script: str
    args: str | None = None
    """JSON text. None gives the script `undefined`."""
    seed: int
    clock: int | None = None
    """The script's first reading of the time, if it is that of an earlier run."""


class Terms(JsonModel):
    """What every call of the run is made under. Endpoints and keys are no part of it."""

    provider: str | None = None
    model: str | None = None
    """Where these two are None, each worker's own setting holds."""
    parent: str | None = None
    limits: Limits
    rights: list[Right] = []


def new_id() -> str:
    """An id for a run, a worker or a claim."""
    return secrets.token_hex(8)


def check_run_id(run_id: str) -> str:
    """Ids become part of Redis keys, so nothing else may pass for one."""
    if not re.fullmatch(r"[0-9a-f]{16}", run_id):
        raise run_not_found(run_id)
    return run_id


def run_not_found(run_id: str) -> WorkflowError:
    message = f"there is no run {run_id!r} here; `wfe list` shows the runs there are"
    return WorkflowError(ErrorCode.RUN_NOT_FOUND, message)
