"""The errors that users meet: `WorkflowError`, its codes, and a subclass for each cause."""

from enum import StrEnum
from typing import Self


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
    """A refusal or a fatal fault. Its message names the cause and the fix.

    As with `OSError`, the constructor returns the subclass that goes with the code.
    """

    fatal = True

    def __new__(cls, code: ErrorCode, message: str) -> Self:
        return super().__new__(_CLASSES.get(code, cls) if cls is WorkflowError else cls)  # type: ignore[return-value]

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class InvalidArgumentError(WorkflowError):
    """An option or an argument cannot be used."""


class InvalidScriptError(WorkflowError):
    """The script does not parse, or its meta, options or schemas cannot be used."""


class InvalidSettingsError(WorkflowError):
    """The settings are wrong, or this machine lacks something that they need."""


class LimitExceededError(WorkflowError):
    """A cap, a budget or a limit on size has been reached."""


class ProviderError(WorkflowError):
    """A call cannot be started, or its provider is broken."""


class RunNotFoundError(WorkflowError):
    """There is no run with this id. It may have been pruned."""


class StoreUnavailableError(WorkflowError):
    """Redis cannot be reached or used. This says nothing about whether a run exists."""


_CLASSES: dict[ErrorCode, type[WorkflowError]] = {
    ErrorCode.INVALID_ARGUMENT: InvalidArgumentError,
    ErrorCode.SCRIPT_PARSE: InvalidScriptError,
    ErrorCode.META_INVALID: InvalidScriptError,
    ErrorCode.UNSUPPORTED_OPTION: InvalidScriptError,
    ErrorCode.UNSUPPORTED_SCHEMA: InvalidScriptError,
    ErrorCode.SETTINGS_INVALID: InvalidSettingsError,
    ErrorCode.AGENT_CAP: LimitExceededError,
    ErrorCode.ITEM_CAP: LimitExceededError,
    ErrorCode.BUDGET_EXCEEDED: LimitExceededError,
    ErrorCode.RESOURCE_LIMIT: LimitExceededError,
    ErrorCode.AGENT_START: ProviderError,
    ErrorCode.AGENT_RESULT: ProviderError,
    ErrorCode.RUN_NOT_FOUND: RunNotFoundError,
    ErrorCode.STORE_UNAVAILABLE: StoreUnavailableError,
}


def invalid_argument(message: str) -> WorkflowError:
    return WorkflowError(ErrorCode.INVALID_ARGUMENT, message)


def cannot_start(cause: str) -> WorkflowError:
    """Returns the error for an unknown provider, model or agent type, or bad credentials."""
    return WorkflowError(ErrorCode.AGENT_START, f"agent() could not start a child: {cause}")


def provider_broken(cause: str) -> WorkflowError:
    """Returns the error for a fault that other calls would meet too, such as a spent quota."""
    return WorkflowError(ErrorCode.AGENT_RESULT, f"child agent run failed: {cause}")


def budget_exceeded(shortfall: str = "") -> WorkflowError:
    spent = f"the run's budget is spent ({shortfall})" if shortfall else "the run's budget is spent"
    message = f"{spent}; resume it with a larger --budget or --max-cost"
    return WorkflowError(ErrorCode.BUDGET_EXCEEDED, message)
