"""Tells Flower and the log what the ledger says of each task.

Celery's own task events are off, because they describe messages: a duplicate would show as a
second start, and a lost attempt would never end. These describe claims and endings instead.
"""

import logging
import os
import time
from typing import Any

from workflow_engine.core.queues import AGENT_TASK, RUN_TASK, task_id
from workflow_engine.core.results import Usage
from workflow_engine.store.records import SCRIPT_JOB, TaskEvent

logger = logging.getLogger(__name__)

MAX_TEXT_LENGTH = 200  # whole prompts and results stay out of Flower
_SEND_WITHIN_SECONDS = 0.25


def describe_facts(facts: dict[str, str | None]) -> str:
    return repr({name: fact[:MAX_TEXT_LENGTH] for name, fact in facts.items() if fact})


def describe_success(model: str | None, usage: Usage | None) -> str:
    return ", ".join(filter(None, ["completed", model, str(usage or "")]))


class TaskEventPublisher:
    """Gathers events on the pool's loop, and hands them to Celery's in batches."""

    def __init__(self, worker: Any) -> None:
        self._worker = worker
        # Given a `utcoffset`, a monitor in another time zone would shift the timestamps.
        self._sender = {"hostname": worker.hostname, "pid": os.getpid()}
        self._events: list[dict[str, object]] = []

    def began(self, run_id: str, seq: int, facts: dict[str, str | None]) -> None:
        is_run, uuid = seq == SCRIPT_JOB, task_id(run_id, seq)
        self._add(
            type="task-received",
            uuid=uuid,
            name=RUN_TASK if is_run else AGENT_TASK,
            args=repr([run_id] if is_run else [run_id, seq]),
            kwargs=describe_facts(facts),
            root_id=run_id,
            parent_id=None if is_run else run_id,
        )
        self._add(type="task-started", uuid=uuid)
        logger.log(logging.INFO if is_run else logging.DEBUG, "claimed")

    def ended(self, event: TaskEvent, runtime: float = 0) -> None:
        """Publishes a task's end. For a success, Flower shows `cause` as its result."""
        text = (event.cause or event.event)[:MAX_TEXT_LENGTH]
        if event.event != "succeeded":
            self._add(type=f"task-{event.event}", uuid=event.id, exception=text)
        elif event.cause:
            self._add(type="task-succeeded", uuid=event.id, result=text, runtime=runtime)
        else:
            self._add(type="task-succeeded", uuid=event.id)

    def flush(self) -> None:
        if self._events:
            self._worker.consumer.send_task_events(self._events)
            self._events = []

    def _add(self, **event: object) -> None:
        if not self._events:
            self._worker.pool.loop.call_later(_SEND_WITHIN_SECONDS, self.flush)
        event.update(self._sender, timestamp=time.time())
        self._events.append(event)
