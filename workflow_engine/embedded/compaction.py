"""Redis rewrites its file when that has grown, but not when deleted runs make up most of it."""

import asyncio
from contextlib import suppress
from typing import Any

from redis.asyncio import Redis

from workflow_engine.store.connection import LOST

_POLL_SECONDS = 0.01
_MOST_BLOAT = 3  # A fresh file of small ledger entries is 1.5 times their size in memory.


async def compact(url: str) -> None:
    with suppress(*LOST):  # With Redis away, its next user does this.
        async with Redis.from_url(url, socket_timeout=1, driver_info=None) as redis:
            info = await _at_rest(redis)
            if info["aof_current_size"] > _MOST_BLOAT * info["used_memory"]:
                await redis.bgrewriteaof()
                await _at_rest(redis)


async def _at_rest(redis: Redis) -> dict[str, Any]:
    """Its INFO. Redis stops when its last user leaves, and would abandon a rewrite."""
    while True:
        info: dict[str, Any] = await redis.info("memory", "persistence")
        if not (info["lazyfree_pending_objects"] or info["aof_rewrite_in_progress"]):
            return info
        await asyncio.sleep(_POLL_SECONDS)
