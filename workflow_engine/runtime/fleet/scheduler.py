"""Fires schedules. Every worker does, and a fire is saved in the transition that starts its run,
so that there are both or neither, wherever a worker dies."""

import asyncio
import logging
import secrets

from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.queues import DEFAULT_POOL
from workflow_engine.core.runs import new_id
from workflow_engine.core.schedules import Occurrence, Schedule
from workflow_engine.core.settings import Settings
from workflow_engine.policy.schedules import read_schedule, workspace_for_fire
from workflow_engine.runtime.fleet.webhooks import report_fire
from workflow_engine.store.records import RunOutcome
from workflow_engine.store.schedules import ScheduleDraft
from workflow_engine.store.store import Store
from workflow_engine.workspace import is_allowed

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_REPLACED = RunOutcome(stop_reason="cancelled", error="a later fire of its schedule replaced it")


class Scheduler:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._in_hand: set[str] = set()

    async def keep_firing(self) -> None:
        """Fires due schedules for ever, each in a task, so that one slow remote delays no other."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    for name in set(await self._store.schedules.due()) - self._in_hand:
                        self._in_hand.add(name)
                        tasks.create_task(self._look_at(name))
                except Exception:
                    logger.exception("could not read the schedules")
                await asyncio.sleep(_POLL_SECONDS)

    async def _look_at(self, name: str) -> None:
        try:
            draft = await read_schedule(self._store, name)
            if draft and await self._is_mine(draft.schedule):
                await self._advance(draft)
        except Exception:
            logger.exception("schedule %s: its worker failed", name)
        finally:
            self._in_hand.remove(name)

    async def _is_mine(self, schedule: Schedule) -> bool:
        """Takes the schedule, unless this worker may not open its workspace and another may."""
        if (source := schedule.source) and not is_allowed(
            source.workspace, self._settings.workspaces
        ):
            workers = await self._store.fleet.workers()
            if any(is_allowed(source.workspace, info.capabilities.workspaces) for info in workers):
                return False
        return await self._store.schedules.hold(schedule.name)

    async def _advance(self, draft: ScheduleDraft) -> None:
        schedule = draft.schedule
        due = [fire for fire in schedule.unreported if (fire.webhook_due or 0) <= draft.now]
        problems = await asyncio.gather(*(report_fire(schedule, fire) for fire in due))
        for fire, problem in zip(due, problems, strict=True):
            fire.note_report(problem, draft.now)
        schedule.come_due(draft.now, new_id())
        if schedule.overlap == "replace" and schedule.waiting:
            for fire in schedule.running:
                await self._store.runs.stop(str(fire.run_id), _REPLACED)
        if schedule.startable:
            await self._start(draft, schedule.startable)
        else:
            await self._store.schedules.save(draft)

    async def _start(self, draft: ScheduleDraft, fire: Occurrence) -> None:
        if not (spec := await self._store.schedules.spec(draft.schedule.name)):
            return
        try:
            source = draft.schedule.source
            workspace = (
                await workspace_for_fire(self._store, source, spec.config, self._settings)
                if source
                else None
            )
        except (WorkflowError, OSError) as error:
            fire.fail(f"it could not start: {error}")
            await self._store.schedules.save(draft)
        else:
            fire.status, fire.run_id = "running", fire.id
            spec = spec.for_fire(fire.time, secrets.randbits(53), workspace, draft.schedule.webhook)
            await self._store.runs.start(fire.id, spec, pool=DEFAULT_POOL, fired=draft)
