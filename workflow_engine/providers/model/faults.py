"""What an error from a model's endpoint means: try again, fail the call, or stop the run."""

import re

from pydantic_ai import exceptions

from workflow_engine.core.errors import cannot_start, provider_broken
from workflow_engine.core.values import well_formed
from workflow_engine.providers.model.endpoints import Endpoint
from workflow_engine.store.rate_limits import Setback, SetbackKind

_MAX_CAUSE_LENGTH = 200
_MAX_RETRY_AFTER = 86_400
_GATEWAY_TIMEOUTS = (504, 524)
# OpenRouter holds credit for each open request, and answers 402 until some of them have ended.
_CREDIT_IS_HELD = re.compile(r"in[-_]flight")


def setback_of(error: exceptions.ModelAPIError, endpoint: Endpoint) -> Setback | None:
    """Returns what the error says about the model, or None if the request itself was refused."""
    if not (kind := _kind_of(error)):
        return None
    return Setback(
        kind=kind,
        cause=well_formed(endpoint.redact(_what_it_said(error))[:_MAX_CAUSE_LENGTH]),
        retry_after=error.retry_after and min(error.retry_after, _MAX_RETRY_AFTER),
        is_lost=may_be_paid(error),
    )


def _kind_of(error: exceptions.ModelAPIError) -> SetbackKind | None:
    match error:
        case exceptions.ModelRateLimitError():
            return "busy"
        case exceptions.ModelQuotaExceededError():
            return "busy" if _CREDIT_IS_HELD.search(str(error.body)) else "quota"
        case exceptions.ModelUnavailableError():
            return "unavailable"
        case exceptions.ModelServerError() | exceptions.ModelTimeoutError(phase="read" | None):
            return "error"
        case exceptions.ModelRequestRejectedError() | exceptions.ModelHTTPError():
            return None
        case _:  # No connection, or a reply that is not of this API.
            return "error" if error.in_stream else "unreachable"


def may_be_paid(error: exceptions.ModelAPIError) -> bool:
    """Returns whether the request may have been served, and only its response lost."""
    if isinstance(error, exceptions.ModelConnectionError):
        return error.phase not in ("pool", "connect")
    return isinstance(error, exceptions.ModelHTTPError) and error.status_code in _GATEWAY_TIMEOUTS


def blame(error: exceptions.ModelAPIError, endpoint: Endpoint) -> None:
    """Records which endpoint the error came from, since it may be a fallback."""
    vars(error)["endpoint"] = endpoint


def cause_of_failure(error: exceptions.ModelAPIError, endpoint: Endpoint) -> str:
    """Returns why this call failed, or raises if every other call would fail in the same way."""
    endpoint = vars(error).get("endpoint", endpoint)
    name, said = endpoint.name, endpoint.redact(_what_it_said(error))
    match error:
        case exceptions.ModelQuotaExceededError():
            fatal = provider_broken(f"the quota of {name} is spent ({said}); add to it and resume")
        case exceptions.ModelAuthenticationError():
            key = endpoint.alias.api_key_env or "its key, which an alias names in api_key_env"
            fatal = cannot_start(f"{name} refused the credentials ({said}); check {key}")
        case exceptions.ModelNotFoundError():
            fatal = cannot_start(f"{name} was not found ({said}); check its id and base_url")
        case exceptions.ModelConnectionError(phase="connect"):
            fatal = provider_broken(
                f"{name} cannot be reached at {endpoint.host} ({said}); "
                "check its base_url and the network, and resume"
            )
        case _:
            return f"the request to {name} failed: {said}"
    raise fatal from None  # The error's own text may hold the key.


def _what_it_said(error: exceptions.ModelAPIError) -> str:
    if not isinstance(error, exceptions.ModelHTTPError):
        return error.message
    match error.body:
        case {"error": {"message": message}} | {"message": message} | message:
            return f"HTTP {error.status_code}: {message}"
