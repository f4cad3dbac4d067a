"""`wfe worker`."""

from typing import Literal

from workflow_engine.core.queues import Role
from workflow_engine.machine.config import load_settings
from workflow_engine.store.store import check_store
from workflow_engine.worker.app import create_app, run_worker


def worker(role: Role | Literal["all"], concurrency: int | None, pool: str) -> int:
    settings = load_settings()
    app = create_app(settings, role, pool)
    check_store(str(settings.redis_url))  # inside Celery, a refusal would be a traceback
    return run_worker(app, role, concurrency)
