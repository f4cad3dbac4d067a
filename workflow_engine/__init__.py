"""Run JavaScript workflows that fan subagents out over Celery and Redis."""

from importlib import import_module
from typing import TYPE_CHECKING

from workflow_engine.core.errors import (
    ErrorCode,
    InvalidArgumentError,
    InvalidScriptError,
    InvalidSettingsError,
    LimitExceededError,
    ProviderError,
    RunNotFoundError,
    StoreUnavailableError,
    WorkflowError,
)

if TYPE_CHECKING:
    from workflow_engine.api import Engine, Event, Run, RunResult, run
    from workflow_engine.mcp.tools import WorkflowTools

__all__ = [
    "Engine",
    "ErrorCode",
    "Event",
    "InvalidArgumentError",
    "InvalidScriptError",
    "InvalidSettingsError",
    "LimitExceededError",
    "ProviderError",
    "Run",
    "RunNotFoundError",
    "RunResult",
    "StoreUnavailableError",
    "WorkflowError",
    "WorkflowTools",
    "run",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `wfe --help` and script processes start at once.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "mcp.tools" if name == "WorkflowTools" else "api"
    return getattr(import_module(f"workflow_engine.{module}"), name)
