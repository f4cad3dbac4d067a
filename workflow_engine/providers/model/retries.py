"""When a request that failed is sent again.

A refusal by a busy model never counts against a request. A server error counts only while other
requests to the model succeed, since otherwise it is an outage. When a request keeps failing and
no other is being sent, a tiny one, the probe, shows which of the two it is.
"""

import random

from workflow_engine.providers.model.endpoints import Endpoint
from workflow_engine.providers.models import is_local
from workflow_engine.store.rate_limits import Setback, Standing

_FIRST_PAUSE = 0.5
_MAX_PAUSE = 30.0
_MAX_LOST = 3  # Each may be paid for, and a gateway loses a slow request's response every time.


def gives_up(setback: Setback, standing: Standing, endpoint: Endpoint) -> bool:
    if setback.kind in ("busy", "quota"):
        return False
    max_retries = endpoint.alias.max_retries
    is_too_costly = standing.lost >= _MAX_LOST
    # An address that has never answered is probably wrong, and a local server is not coming back.
    if not standing.was_reached or (is_local(endpoint.name) and setback.kind == "unreachable"):
        return is_too_costly or max(standing.failures, standing.rounds) > max_retries
    return standing.others_succeed and (is_too_costly or standing.strikes > max_retries)


def needs_probe(setback: Setback, standing: Standing, endpoint: Endpoint) -> bool:
    """Returns whether the request is near its end, in a way that it may have caused itself."""
    if setback.kind not in ("error", "unreachable") or not standing.was_reached:
        return False
    has_failed_long = max(standing.failures, standing.rounds) > endpoint.alias.max_retries
    return has_failed_long or standing.lost >= _MAX_LOST - 1


def pause_before_retry(setback: Setback, standing: Standing) -> float:
    """Returns the seconds that this request waits, apart from any pause of the whole fleet."""
    if setback.kind in ("busy", "quota") or standing.is_down:
        return 0
    # Jitter goes on top of Retry-After too, or a whole fan-out would come back at one instant.
    tries = standing.strikes if standing.was_reached else standing.failures
    backoff = min(_FIRST_PAUSE * 2.0 ** min(tries - 1, 16), _MAX_PAUSE)
    if setback.retry_after is not None:
        return min(setback.retry_after, 2 * _MAX_PAUSE) + backoff * random.uniform(0, 0.5)
    return backoff * random.uniform(0.5, 1)
