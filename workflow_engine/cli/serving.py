"""`wfe worker`."""

import asyncio
from typing import Literal

from workflow_engine.core.queues import Role
from workflow_engine.machine.config import load_settings
from workflow_engine.store.store import Store
from workflow_engine.worker.app import create_app
from workflow_engine.worker.launch import run_worker


def worker(role: Role | Literal["all"], concurrency: int | None, pool: str) -> int:
    settings = load_settings()
    app = create_app(settings, role, pool)
    asyncio.run(_check_redis(str(settings.redis_url)))
    return run_worker(app, role, concurrency)


async def _check_redis(url: str) -> None:
    """Here a refusal is one line. Inside Celery it would be a traceback."""
    async with Store(url):
        pass
