"""Which shared prefixes a vendor has cached, and the answers that `--cache` keeps."""

import zlib
from typing import Literal

import msgspec

from workflow_engine.store.codec import Record, as_binary
from workflow_engine.store.jobs import JobStore
from workflow_engine.store.records import Claim


class ToolRead(Record, kw_only=True):
    """One use of a tool that only reads."""

    tool: str
    arguments: str
    """JSON text."""
    digest: str
    """A hash of its result."""


class CachedAnswer(Record, kw_only=True):
    value: str
    """JSON text."""
    reads: list[ToolRead]
    child_id: str
    """The call that paid for it."""
    cost_usd: float | None = None


class CacheStore:
    def __init__(self, jobs: JobStore, claim: Claim, *, is_batched: bool = False) -> None:
        self._jobs = jobs
        self._claim = claim
        self._is_batched = is_batched

    async def share_prefix(self, digest: str) -> Literal["lead", "cached"] | int:
        """Returns the call's part in a prefix, or for how many ms it should wait for its leader."""
        reply = await self._jobs.write_fenced(
            "share_prefix", self._claim, prefix=digest, isBatched=self._is_batched
        )
        return reply if isinstance(reply, int) else "lead" if reply == b"lead" else "cached"

    async def release_prefix(self, digest: str) -> None:
        """Wakes the calls that wait for a prefix, which can now be read."""
        await self._jobs.write_fenced(
            "share_prefix", self._claim, prefix=digest, isBatched=self._is_batched, hasBegun=True
        )

    async def read_answer(self, key: str) -> CachedAnswer | None:
        packed = await self._jobs.write_fenced("read_answer", self._claim, key=key)
        return packed and msgspec.msgpack.decode(zlib.decompress(packed), type=CachedAnswer)

    async def keep_answer(self, key: str, answer: CachedAnswer) -> None:
        entry = as_binary(zlib.compress(msgspec.msgpack.encode(answer), 1))
        await self._jobs.write_fenced("keep_answer", self._claim, key=key, entry=entry)
