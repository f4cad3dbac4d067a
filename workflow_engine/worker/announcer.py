"""Tells Flower and the log what the ledger says of each task.

Celery's own task events are off, because they describe messages: a duplicate would show as a
second start, and a lost attempt would never end. These describe claims and endings instead.
"""

import json
import logging
from typing import Any

from workflow_engine.core.queues import AGENT_TASK, RUN_TASK, task_id
from workflow_engine.store.records import SCRIPT_JOB, Notice

logger = logging.getLogger(__name__)

_LONGEST_TEXT = 200  # whole prompts and results stay out of Flower


class Announcer:
    def __init__(self, worker: Any) -> None:
        self._worker = worker

    def began(self, run_id: str, seq: int, facts: dict[str, str | None]) -> None:
        is_run, uuid = seq == SCRIPT_JOB, task_id(run_id, seq)
        shown = {name: fact[:_LONGEST_TEXT] for name, fact in facts.items() if fact}
        self._send(
            "task-received",
            uuid=uuid,
            name=RUN_TASK if is_run else AGENT_TASK,
            args=f'["{run_id}"]' if is_run else f'["{run_id}", {seq}]',
            kwargs=json.dumps(shown, ensure_ascii=False),
            root_id=run_id,
            parent_id=None if is_run else run_id,
        )
        self._send("task-started", uuid=uuid)
        logger.log(logging.INFO if is_run else logging.DEBUG, "claimed")

    def ended(self, notice: Notice, runtime: float = 0) -> None:
        """The `cause` of a success is what Flower shows as its result."""
        text = (notice.cause or notice.event)[:_LONGEST_TEXT]
        if notice.event != "succeeded":
            self._send(f"task-{notice.event}", uuid=notice.id, exception=text)
        elif notice.cause:
            self._send("task-succeeded", uuid=notice.id, result=text, runtime=runtime)
        else:
            self._send("task-succeeded", uuid=notice.id)

    def _send(self, kind: str, **fields: object) -> None:
        # A lost connection replaces the dispatcher.
        if dispatcher := self._worker.consumer.event_dispatcher:
            dispatcher.send(kind, **fields)
