"""Deletes old runs, on a worker whose settings ask for it."""

import asyncio
import time

from workflow_engine.store.store import Store

_EVERY_SECONDS = 600


async def enforce_retention(store: Store, days: float) -> None:
    while True:
        await store.runs.prune(ended_before=(time.time() - days * 86_400) * 1000)
        await asyncio.sleep(_EVERY_SECONDS)
