"""Schedules. Each changes as a whole, and only if nobody has changed it since it was read."""

from dataclasses import dataclass
from typing import Any

from workflow_engine.core.runs import RunConfig, ScriptBundle
from workflow_engine.core.schedules import Schedule
from workflow_engine.store import codec
from workflow_engine.store.link import Link


@dataclass(frozen=True)
class ScheduleDraft:
    """A schedule to edit and then save."""

    schedule: Schedule
    now: int
    read_as: str | None = None
    """None for a new one."""

    def as_swap(self) -> dict[str, object]:
        return {
            "name": self.schedule.name,
            "old": self.read_as,
            "new": codec.as_text(self.schedule),
            "nextLook": self.schedule.next_look(self.now),
        }


class ScheduleStore:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def names(self) -> list[str]:
        names = await self._link.request("read_schedules", {"view": "names"})
        return sorted(name.decode() for name in names)

    async def due(self) -> list[str]:
        """Those that a worker should look at now."""
        names = await self._link.request("read_schedules", {"view": "due"})
        return [name.decode() for name in names]

    async def read(self, name: str) -> ScheduleDraft | None:
        now, text = await self._fields(name, "record")
        return (
            ScheduleDraft(Schedule.model_validate_json(text), now, text.decode()) if text else None
        )

    async def plan(self, name: str) -> tuple[ScriptBundle, RunConfig] | None:
        _, bundle, config = await self._fields(name, "program", "terms")
        return bundle and (
            ScriptBundle.model_validate_json(bundle),
            RunConfig.model_validate_json(config),
        )

    async def add(self, draft: ScheduleDraft, bundle: ScriptBundle, config: RunConfig) -> bool:
        """False if the name is taken."""
        plan = {"program": codec.as_text(bundle), "terms": codec.as_text(config)}
        return bool(await self._link.request("save_schedule", draft.as_swap() | plan))

    async def save(self, draft: ScheduleDraft) -> bool:
        """False if someone else was first. `Runs.start` saves a draft together with its run."""
        return bool(await self._link.request("save_schedule", draft.as_swap()))

    async def hold(self, name: str) -> bool:
        """Whether it was still due. If so, other workers leave it alone for a while."""
        return bool(await self._link.request("hold_schedule", {"name": name}))

    async def remove(self, name: str) -> None:
        await self._link.request("remove_schedule", {"name": name})

    async def _fields(self, name: str, *fields: str) -> Any:
        """The time, and then each field."""
        request = {"view": "fields", "name": name, "fields": fields}
        return await self._link.request("read_schedules", request)
