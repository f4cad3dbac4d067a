"""The two Celery tasks, and what revoking them means. The runtime does the work."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from celery import Celery
from celery.utils.functional import maybe_list
from celery.worker.control import Panel, control_command, ok

from workflow_engine.core.queues import AGENT_TASK, RUN_TASK, parse_task_id, task_id
from workflow_engine.core.results import exit_words
from workflow_engine.runtime.fleet.claims import RevokedError
from workflow_engine.runtime.runtime import Runtime
from workflow_engine.store.records import SCRIPT_JOB, TaskEvent
from workflow_engine.worker.hooks import require_key
from workflow_engine.worker.logs import current_job
from workflow_engine.worker.pool import wait_for
from workflow_engine.worker.task_events import TaskEventPublisher, describe_success

logger = logging.getLogger(__name__)

require_key(Panel.data, "Celery's control commands", "revoke", "terminate")


class Tasks:
    """Registers the tasks when the app is made. They get their runtime when the worker starts."""

    runtime: Runtime
    publisher: TaskEventPublisher

    def __init__(self, app: Celery) -> None:
        def run(run_id: str) -> str:
            return wait_for(self._do(run_id, SCRIPT_JOB, lambda: self._run(run_id)))

        def agent(run_id: str, seq: int, model: str | None = None) -> str:
            return wait_for(self._do(run_id, seq, lambda: self._call(run_id, seq, model)))

        def revoke(state: Any, task_id: str | list[str], **_: object) -> object:
            """Cancel these runs, and fail these calls."""
            pool = state.consumer.pool
            for job in filter(None, map(parse_task_id, maybe_list(task_id))):
                pool.loop.call_soon_threadsafe(pool.spawn, self.runtime.revoke(*job))
            return ok("revoked in the ledger")

        app.task(run, name=RUN_TASK, shared=False, send_events=False)
        app.task(agent, name=AGENT_TASK, shared=False, send_events=False)
        # Celery's own would only discard the message, which the ledger would send again.
        control_command(variadic="task_id", signature="[ID...]")(revoke)
        control_command(
            name="terminate", variadic="task_id", args=[("signal", str)], signature="SIGNAL [ID...]"
        )(revoke)

    async def _do(
        self, run_id: str, seq: int, work: Callable[[], Awaitable[TaskEvent | None]]
    ) -> str:
        current_job.set((run_id, seq))
        began = time.monotonic()
        with suppress(RevokedError):
            event = await work()
            if event is None:
                return "not claimed"
            self.publisher.ended(event, time.monotonic() - began)
            is_routine = seq != SCRIPT_JOB and event.event == "succeeded"
            cause = None if event.event == "succeeded" else event.cause
            level = logging.DEBUG if is_routine else logging.INFO
            logger.log(level, "%s", event.event, extra={"cause": cause})
            return event.event
        logger.info("stopped")
        return "stopped"

    async def _run(self, run_id: str) -> TaskEvent | None:
        if (end := await self.runtime.run_script(run_id)) is None:
            return None
        if end.stop_reason == "completed":
            return TaskEvent(id=run_id, event="succeeded", cause=describe_success(None, end.usage))
        is_cancelled = end.stop_reason == "cancelled"
        return TaskEvent(id=run_id, event="revoked" if is_cancelled else "failed", cause=end.error)

    async def _call(self, run_id: str, seq: int, model: str | None) -> TaskEvent | None:
        if (result := await self.runtime.run_call(run_id, seq, model)) is None:
            return None
        cause = (
            result.error
            or exit_words(result.exit_code)
            or describe_success(result.model, result.usage)
        )
        return TaskEvent(
            id=task_id(run_id, seq), event="failed" if result.error else "succeeded", cause=cause
        )
