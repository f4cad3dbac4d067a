"""A sign of life for probes. It owes nothing to Redis, since a worker waits out an outage."""

import asyncio
import os
from pathlib import Path
from typing import Any

from celery import signals

_TOUCH_SECONDS = 1


def report_health() -> None:
    """Touches WFE_HEALTH_FILE from when the worker is ready, for as long as its loop turns."""
    if name := os.environ.get("WFE_HEALTH_FILE"):

        def start(sender: Any, **_: object) -> None:
            sender.pool.loop.call_soon_threadsafe(_keep_touching, Path(name))

        signals.worker_ready.connect(start, weak=False)


def _keep_touching(file: Path) -> None:
    asyncio.get_running_loop().call_later(_TOUCH_SECONDS, _keep_touching, file)
    file.touch()
