"""Holds an attempt's requests back while their model is full, busy or down."""

import random
import time
from collections.abc import Awaitable, Callable

from workflow_engine.core.errors import provider_broken
from workflow_engine.providers.protocol import ModelDownError
from workflow_engine.store.rate_limits import Hold, RateLimitStore
from workflow_engine.store.records import Claim, RateLimit

MAX_SILENCE_SECONDS = 3600
MAX_SECONDS_IN_SLOT = 2
_POLL_SECONDS = 0.2


async def pass_gate(
    store: RateLimitStore,
    claim: Claim,
    limit: RateLimit,
    sleep: Callable[[float, bool], Awaitable[None]],
) -> Hold | None:
    """Opens a request, after a short wait at most. Otherwise returns what to wait for.

    `sleep` is told whether the wait is for an outage.
    """
    has_waited, began = False, time.monotonic()
    while hold := await store.open_request(claim, limit, has_waited=has_waited):
        _raise_if_hopeless(hold)
        seconds, has_waited = hold.wait_ms / 1000, hold.kind == "turn"
        if not has_waited:
            if max(seconds, time.monotonic() - began) > MAX_SECONDS_IN_SLOT:
                return hold
            seconds = _POLL_SECONDS * random.uniform(0.5, 1)  # A response can end a pause early.
        await sleep(seconds, hold.kind == "down")
    return None


def _raise_if_hopeless(hold: Hold) -> None:
    if hold.kind == "fall back":
        raise ModelDownError(hold.holdup)
    if hold.silent_ms >= MAX_SILENCE_SECONDS * 1000:
        raise provider_broken(f"no answer has come for an hour: {hold.holdup}; resume later")
