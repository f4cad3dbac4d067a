"""From what a provider did to what the ledger says."""

from typing import cast

from workflow_engine.core.calls import Call, FailureKind
from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.limits import Limits
from workflow_engine.core.schemas import mismatch
from workflow_engine.core.values import encode_value, well_formed
from workflow_engine.providers.protocol import Answer, Failure
from workflow_engine.store.entries import CallResult

_MAX_CAUSE_LENGTH = 4000


def result_of(reply: Answer | Failure, call: Call, limits: Limits) -> CallResult:
    """Validates a provider's reply, and returns the call's result."""
    if isinstance(reply, Failure):
        return failed(reply.cause, reply.raw and reply.raw[: limits.max_value_bytes], reply.kind)
    try:
        value = encode_value(reply.value, "the answer", limits)
    except WorkflowError as error:
        return failed(error.message, kind="limit")
    if call.schema is not None and (fault := mismatch(call.schema, reply.value)):
        return failed(f"the answer does not fit the schema: {fault}", value, "invalid")
    if call.kind == "agent" and call.schema is None and not isinstance(reply.value, str):
        return failed("the answer is not text", value, "invalid")
    exit_code = cast(dict[str, int], reply.value)["exitCode"] if call.kind == "shell" else None
    return CallResult(outcome="completed", value=value, exit_code=exit_code or None)


def failed(cause: str, raw: str | None = None, kind: FailureKind | None = None) -> CallResult:
    """Returns a result for which the script gets null."""
    error = well_formed(cause[:_MAX_CAUSE_LENGTH])
    return CallResult(outcome="failed", error=error, raw=raw and well_formed(raw), kind=kind)


def fatal(error: WorkflowError) -> CallResult:
    """Returns a result for which the script gets the error."""
    result = failed(error.message)
    result.error_code = error.code
    return result
