"""A plain task for your own Celery app: add this module to its `include`."""

import asyncio
from typing import Any, Unpack

from celery import shared_task

from workflow_engine.api import Engine
from workflow_engine.client.catalog import Catalog
from workflow_engine.core.options import StartOptions


@shared_task(name="wfe.start_run", bind=True, acks_late=True, reject_on_worker_lost=True)  # type: ignore[untyped-decorator]
def start_run(task: Any, *previous: object, script: str, **options: Unpack[StartOptions]) -> str:
    """Starts a script file or a saved workflow, and returns the run's id without waiting.

    In a chain, the previous task's result is the script's `args`. The task's id is the run's key,
    so a message that is delivered again starts nothing more.
    """
    if previous:
        options.setdefault("args", previous[0])
    options.setdefault("key", task.request.id and f"celery:{task.request.id}")
    options["detach"] = True
    return asyncio.run(_start(script, options))


async def _start(name: str, options: StartOptions) -> str:
    async with Engine() as engine:
        script, options["file"] = Catalog(engine.settings.limits).find(name)
        return (await engine.start(script, **options)).id
