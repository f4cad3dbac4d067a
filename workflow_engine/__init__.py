"""Run JavaScript workflows that fan subagents out over Celery and Redis."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workflow_engine.api import Engine, ErrorCode, Event, Run, RunResult, WorkflowError, run

__all__ = ["Engine", "ErrorCode", "Event", "Run", "RunResult", "WorkflowError", "run"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `wfe --help` and script processes start at once.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("workflow_engine.api"), name)
