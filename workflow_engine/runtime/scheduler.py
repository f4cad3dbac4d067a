"""Fires schedules. Every worker does, and a fire is saved in the transition that starts its run,
so that there are both or neither, wherever a worker dies."""

import asyncio
import logging
import secrets
from pathlib import Path

from workflow_engine.core.errors import WorkflowError, invalid_argument
from workflow_engine.core.queues import DEFAULT_POOL
from workflow_engine.core.rights import can_edit
from workflow_engine.core.runs import Terms, new_id
from workflow_engine.core.schedules import Fire, Schedule, Source
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import Workspace
from workflow_engine.policy.schedules import read_schedule
from workflow_engine.policy.webhooks import report_failure
from workflow_engine.store.records import Outcome
from workflow_engine.store.schedules import Draft
from workflow_engine.store.store import Store
from workflow_engine.workspace import choose_workspace, granted, granted_here

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_REPLACED = Outcome(stop_reason="cancelled", error="a later fire of its schedule replaced it")


class Scheduler:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._in_hand: set[str] = set()

    async def keep_firing(self) -> None:
        """Each schedule has a task, so that one slow remote delays no other."""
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
        """A workspace is left to those who may open it. If none may, the history must say so."""
        if (source := schedule.source) and not granted(source.workspace, self._settings.workspaces):
            offers = await self._store.fleet.offers()
            if any(granted(source.workspace, offer.abilities.workspaces) for offer in offers):
                return False
        return await self._store.schedules.hold(schedule.name)

    async def _advance(self, draft: Draft) -> None:
        schedule = draft.schedule
        due = [fire for fire in schedule.unreported if (fire.webhook_due or 0) <= draft.now]
        problems = await asyncio.gather(*(report_failure(schedule, fire) for fire in due))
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

    async def _start(self, draft: Draft, fire: Fire) -> None:
        if not (plan := await self._store.schedules.plan(draft.schedule.name)):
            return
        program, terms = plan
        program.clock, program.seed = fire.time, secrets.randbits(53)
        try:
            if source := draft.schedule.source:
                terms.workspace = await self._pin(source, terms)
        except (WorkflowError, OSError) as error:
            fire.fail(f"it could not start: {error}")
            await self._store.schedules.save(draft)
        else:
            fire.status, fire.run_id = "running", fire.id
            await self._store.runs.start(fire.id, program, terms, pool=DEFAULT_POOL, fired=draft)

    async def _pin(self, source: Source, terms: Terms) -> Workspace | None:
        if not granted_here(source.workspace, self._settings.workspaces):
            raise invalid_argument(
                f"no worker may open {source.workspace.address}; "
                "add it to `workspaces` in the workers' settings"
            )
        return await choose_workspace(
            source.address,
            cwd=Path(),
            fleet=True,
            branch=source.branch,
            writes=can_edit(terms.rights),
        )
