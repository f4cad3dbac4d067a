"""Two files for probes: one says that the worker needs no restart, the other that it takes work.

They differ while Redis is away or takes no writes. A restart would not help then, and it would
lose the paid results that the worker holds.
"""

import asyncio
import os
import time
from collections.abc import Callable
from pathlib import Path

from celery import signals

from workflow_engine.runtime.fleet.heartbeat import Heartbeat
from workflow_engine.worker.consumer import Consumer

_TOUCH_SECONDS = 1
_MAX_BEAT_AGE_SECONDS = 3


def report_health() -> None:
    """Keeps WFE_HEALTH_FILE and WFE_READY_FILE up to date, from when the worker is ready."""

    def start(sender: Consumer, **_: object) -> None:
        for variable, check in (("WFE_HEALTH_FILE", _is_live), ("WFE_READY_FILE", _is_ready)):
            if name := os.environ.get(variable):
                sender.pool.loop.call_soon_threadsafe(_keep_updating, Path(name), check, sender)

    signals.worker_ready.connect(start, weak=False)


def _redis_takes_writes() -> bool:
    return time.monotonic() - Heartbeat.accepted_at < _MAX_BEAT_AGE_SECONDS


def _is_ready(consumer: Consumer) -> bool:
    return consumer.is_consuming and _redis_takes_writes()


def _is_live(consumer: Consumer) -> bool:
    return consumer.is_consuming or not _redis_takes_writes()


def _keep_updating(file: Path, check: Callable[[Consumer], bool], consumer: Consumer) -> None:
    """Updates the files. The health file is left to age, so that its probe sets the limit."""
    if consumer.has_stopped:
        file.unlink(missing_ok=True)
        return
    asyncio.get_running_loop().call_later(_TOUCH_SECONDS, _keep_updating, file, check, consumer)
    if check(consumer):
        file.touch()
    elif check is _is_ready:
        file.unlink(missing_ok=True)
