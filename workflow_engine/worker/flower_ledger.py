"""Corrects Flower's tasks from the ledger.

Flower knows only the events that it has heard. It has heard none from before its start or of a
reused call, and it credits a dead worker's task to whichever worker told it of the death.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from flower.api.tasks import TaskInfo
from flower.events import EventsState
from flower.views.tasks import TaskView

from workflow_engine.client.progress import CallSummary
from workflow_engine.client.run_reader import RunReader, RunReaders
from workflow_engine.core.errors import RunNotFoundError, WorkflowError
from workflow_engine.core.queues import AGENT_TASK, RUN_TASK, parse_task_id
from workflow_engine.store.store import Store
from workflow_engine.worker.hooks import require
from workflow_engine.worker.task_events import MAX_TEXT_LENGTH, describe_facts, describe_success

logger = logging.getLogger(__name__)

_RUNS_RECALLED = 100
_PAUSE_SECONDS = 1
_PATIENCE_SECONDS = 3
_TASKS_A_TURN = 200
_STATES = {
    "running": "STARTED",
    "queued": "RETRY",
    "completed": "SUCCESS",
    "exited": "SUCCESS",
    "reused": "SUCCESS",
    "cancelled": "REVOKED",
    "failed": "FAILURE",
    "error": "FAILURE",
    "interrupted": "FAILURE",
}
_END_FIELDS = {"SUCCESS": "succeeded", "FAILURE": "failed", "REVOKED": "revoked"}

require(EventsState, "_eviction_candidate", "_index_task")


class LedgerSync:
    """Rewrites the tasks of the newest runs, of each that an event is about, and of each opened."""

    def __init__(self, redis_url: str, state: EventsState) -> None:
        self._store = Store(redis_url)
        self._state = state
        self._readers = RunReaders()
        self._heard: defaultdict[str, set[int]] = defaultdict(set)
        self._cursors: dict[str, str] = {}
        self._is_open = asyncio.Event()

    def install(self) -> None:
        hear = EventsState.event

        def hear_and_note(state: EventsState, event: dict[str, Any]) -> None:
            hear(state, event)
            if job := parse_task_id(event.get("uuid", "")):
                self._heard[job[0]].add(job[1])

        # On the class, since --persistent pickles the state.
        EventsState.event = hear_and_note
        for handler in (TaskView, TaskInfo):
            self._sync_before(handler)

    async def keep_up(self) -> None:
        async with self._store:
            self._is_open.set()
            async for run in self._store.runs.newest_first():
                self._heard[run.run_id].add(0)
                if len(self._heard) >= _RUNS_RECALLED:
                    break
            while True:
                heard, self._heard = self._heard, defaultdict(set)
                for run_id, seqs in heard.items():
                    await self._sync(run_id, seqs)
                await asyncio.sleep(_PAUSE_SECONDS)

    def _sync_before(self, handler_type: Any) -> None:
        usual = handler_type.prepare

        async def prepare(handler: Any) -> None:
            usual(handler)
            if handler.current_user and (job := parse_task_id(handler.path_args[0])):
                self._heard[job[0]].add(job[1])  # in case there is too much to wait for
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        await self._is_open.wait()
                        await self._sync(job[0], [job[1]])

        handler_type.prepare = prepare

    async def _sync(self, run_id: str, seqs: Iterable[int]) -> None:
        try:
            reader = await self._readers.read(self._store.runs, run_id)
            script = (await self._store.runs.jobs(run_id, [0])).get(0)
        except WorkflowError as error:
            if not isinstance(error, RunNotFoundError):
                logger.warning("%s", error)
            return
        calls, cursor = reader.progress.calls, reader.cursor
        changed = reader.changed_since(self._cursors.pop(run_id, None))
        due = calls.keys() if changed is None else {*seqs, *(call.seq for call in changed)}
        self._write_run(reader, bool(script and script.state == "running"))
        for index, seq in enumerate(sorted(due & calls.keys(), key=lambda seq: seq not in seqs), 1):
            if calls[seq].attempts and not calls[seq].is_question:
                self._write_call(reader, calls[seq])
            if index % _TASKS_A_TURN == 0:
                await asyncio.sleep(0)
        if not reader.record.settled:
            self._cursors[run_id] = cursor

    def _write_run(self, reader: RunReader, is_running: bool) -> None:
        run = reader.record
        if run.status == "queued":
            state = "RECEIVED"
        else:
            state = _STATES[run.status if run.settled else "running" if is_running else "queued"]
        self._write(
            run.run_id,
            run.worker,
            {
                "name": RUN_TASK,
                "args": repr([run.run_id]),
                "kwargs": describe_facts({"name": run.name, "parent": run.parent}),
                "root_id": run.run_id,
            },
            _fields(
                state, run.started_at, run.ended_at, describe_success(None, run.usage), run.error
            ),
        )

    def _write_call(self, reader: RunReader, call: CallSummary) -> None:
        result = "reused" if call.reused else describe_success(call.model, call.usage)
        result = call.problem or result
        started_at = call.attempt_started_at or 0
        task = self._write(
            call.child_id,
            call.worker,
            {
                "name": AGENT_TASK,
                "args": repr([reader.run_id, call.seq]),
                "kwargs": describe_facts({"label": call.label, "phase": call.phase}),
                "root_id": reader.run_id,
                "parent_id": reader.run_id,
            },
            _fields(_STATES[call.state], started_at, call.ended_at, result, call.error),
        )
        if parent := self._state.tasks.get(reader.run_id):
            parent.children.add(task)

    def _write(
        self, uuid: str, worker: str | None, names: dict[str, str], fields: dict[str, object]
    ) -> Any:
        evicted = self._state._eviction_candidate(uuid)
        task, _ = self._state.get_or_create_task(uuid)
        vars(task).update(fields if task.name else names | fields)
        if worker:
            task.worker, _ = self._state.get_or_create_worker(worker)
        self._state._index_task(task, evicted)
        return task


def _fields(
    state: str, started_at: int, ended_at: int | None, result: str, error: str | None
) -> dict[str, object]:
    started, ended = started_at / 1000, ended_at and ended_at / 1000
    fields: dict[str, object] = {"state": state, "received": started, "started": started}
    if ended:
        fields |= {_END_FIELDS[state]: ended, "timestamp": ended, "runtime": ended - started}
        fields["result"] = result if state == "SUCCESS" else None
        fields["exception"] = error and error[:MAX_TEXT_LENGTH]
    return fields
