"""The one exception that users meet, and the closed set of its codes."""

from enum import StrEnum


class ErrorCode(StrEnum):
    SCRIPT_PARSE = "SCRIPT_PARSE"
    META_INVALID = "META_INVALID"
    INVALID_ARGUMENT = "INVALID_ARGUMENT"
    UNSUPPORTED_OPTION = "UNSUPPORTED_OPTION"
    UNSUPPORTED_SCHEMA = "UNSUPPORTED_SCHEMA"
    AGENT_CAP = "AGENT_CAP"
    ITEM_CAP = "ITEM_CAP"
    BUDGET_EXCEEDED = "BUDGET_EXCEEDED"
    RESOURCE_LIMIT = "RESOURCE_LIMIT"
    AGENT_START = "AGENT_START"
    AGENT_RESULT = "AGENT_RESULT"
    RESULT_UNSERIALIZABLE = "RESULT_UNSERIALIZABLE"
    CANCELLED = "CANCELLED"
    # Scripts never see these three: they refuse a command or a start.
    SETTINGS_INVALID = "SETTINGS_INVALID"
    STORE_UNAVAILABLE = "STORE_UNAVAILABLE"
    RUN_NOT_FOUND = "RUN_NOT_FOUND"


class WorkflowError(Exception):
    """A refusal or a fatal fault. Its message names the cause and the fix."""

    fatal = True

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def invalid_argument(message: str) -> WorkflowError:
    return WorkflowError(ErrorCode.INVALID_ARGUMENT, message)


def cannot_start(cause: str) -> WorkflowError:
    """An unknown provider, model or agent type, or bad credentials."""
    return WorkflowError(ErrorCode.AGENT_START, f"agent() could not start a child: {cause}")


def provider_broken(cause: str) -> WorkflowError:
    """A fault that every other call would meet too, such as a spent quota."""
    return WorkflowError(ErrorCode.AGENT_RESULT, f"child agent run failed: {cause}")


def budget_exceeded() -> WorkflowError:
    message = "the run's budget is spent; resume it with a larger --budget or --max-cost"
    return WorkflowError(ErrorCode.BUDGET_EXCEEDED, message)
