"""What an error from a model's endpoint means: try again, fail the call, or stop the run."""

import random

from pydantic_ai import exceptions

from workflow_engine.core.errors import cannot_start, provider_broken
from workflow_engine.providers.model.endpoints import Endpoint

_FIRST_PAUSE = 0.5
_MAX_PAUSE = 30.0
_GATEWAY_TIMEOUTS = (504, 524)
_PASSING = (
    exceptions.ModelRateLimitError,
    exceptions.ModelUnavailableError,
    exceptions.ModelServerError,
    exceptions.ModelConnectionError,
)


def pause_before_retry(error: exceptions.ModelAPIError, retries: int) -> float | None:
    """Returns the seconds to wait before the next try, or None if there should be none."""
    if not isinstance(error, _PASSING):
        return None
    # Jitter goes on top of Retry-After too, or a whole fan-out would come back at one instant.
    backoff = min(_FIRST_PAUSE * 2.0 ** min(retries, 16), _MAX_PAUSE)
    if error.retry_after is not None:
        return error.retry_after + backoff * random.uniform(0, 0.5)
    return backoff * random.uniform(0.5, 1)


def may_be_paid(error: exceptions.ModelAPIError) -> bool:
    """Returns whether the request may have been served, and only its response lost."""
    if isinstance(error, exceptions.ModelConnectionError):
        return error.phase not in ("pool", "connect")
    return isinstance(error, exceptions.ModelHTTPError) and error.status_code in _GATEWAY_TIMEOUTS


def cause_of_failure(error: exceptions.ModelAPIError, endpoint: Endpoint) -> str:
    """Returns why this call failed, or raises if every other call would fail in the same way."""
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
