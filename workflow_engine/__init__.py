"""Run JavaScript workflows that fan subagents out over Celery and Redis."""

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
lazy from workflow_engine.api import Engine, Event, Run, RunResult, run
lazy from workflow_engine.mcp.tools import WorkflowTools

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
