"""Each model's limits and health, which the whole fleet shares."""

from typing import Any, Literal

from workflow_engine.core.runs import new_id
from workflow_engine.store import codec
from workflow_engine.store.codec import Record
from workflow_engine.store.jobs import JobStore
from workflow_engine.store.records import Claim, RateLimit

SetbackKind = Literal["busy", "quota", "unavailable", "error", "unreachable"]
"""A 429; a spent quota; a 503 or 529; another server error; no connection or no readable reply."""


class ModelLimit(RateLimit, kw_only=True):
    name: str
    has_fallback: bool = False


class Setback(Record, kw_only=True):
    """A failure that says something about the model, and may pass."""

    kind: SetbackKind
    cause: str = ""
    retry_after: float | None = None
    is_lost: bool = False
    """Whether the request may have been served and paid for."""


class Standing(Record, kw_only=True):
    """How a call and its model have fared since each last got a response."""

    failures: int = 0
    """The call's, apart from refusals by a busy model."""
    strikes: int = 0
    """Its first failure, and those that came while other requests succeeded."""
    lost: int = 0
    others_succeed: bool = False
    """Whether any request has succeeded since the call's failure before this one."""
    rounds: int = 0
    """The model's failures, of which those during one pause count once."""
    was_reached: bool = False
    is_down: bool = False
    """Whether the fleet has paused for an outage."""


class Hold(Record, kw_only=True):
    """Why a request may not be sent yet."""

    kind: Literal["turn", "full", "busy", "down", "fall back"]
    """After a `turn` it may go. After `full`, `busy` or `down` it must ask again."""
    wait_ms: int
    holdup: str = ""
    silent_ms: int = 0
    """For how long the model has given this run nothing but setbacks."""


class RateLimitStore:
    def __init__(self, jobs: JobStore) -> None:
        self._jobs = jobs

    async def open_request(
        self, claim: Claim, limit: RateLimit, *, has_waited: bool = False
    ) -> Hold | None:
        """Opens a request to the model, or returns why it must wait."""
        reply = await self._write("open_request", claim, limit, hasWaited=has_waited)
        return codec.decode(reply, Hold) if reply else None

    async def close_request(
        self, claim: Claim, limit: RateLimit, *, is_answered: bool, is_probe: bool = False
    ) -> None:
        await self._write("close_request", claim, limit, isAnswered=is_answered, isProbe=is_probe)

    async def report_setback(self, claim: Claim, limit: RateLimit, setback: Setback) -> Standing:
        reply = await self._write("setback", claim, limit, setback=setback, id=new_id())
        return codec.decode(reply, Standing)

    async def _write(self, name: str, claim: Claim, limit: RateLimit, **fields: object) -> Any:
        return await self._jobs.write_fenced(name, claim, rateLimit=limit, **fields)
