"""What a worker does now and then: fires schedules, frees its disk, and deletes old runs."""

import asyncio
import logging

from workflow_engine.core.settings import Settings
from workflow_engine.policy.pruning import prune
from workflow_engine.runtime.scheduler import Scheduler
from workflow_engine.store.store import Store
from workflow_engine.workspace import tidy

logger = logging.getLogger(__name__)

_EVERY_SECONDS = 600


async def keep_house(store: Store, settings: Settings) -> None:
    await asyncio.gather(Scheduler(store, settings).keep_firing(), _keep_tidy(store, settings))


async def _keep_tidy(store: Store, settings: Settings) -> None:
    while True:
        try:
            if settings.retention_days:
                await prune(store.runs, settings, settings.retention_days * 86_400)
            await tidy(settings)
        except Exception:
            logger.exception("housekeeping failed")
        await asyncio.sleep(_EVERY_SECONDS)
