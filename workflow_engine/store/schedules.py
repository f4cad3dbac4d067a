"""Schedules. Each changes as a whole, and only if nobody has changed it since it was read."""

from dataclasses import dataclass
from typing import Any

from workflow_engine.core.runs import RunConfig, RunSpec, ScriptBundle
from workflow_engine.core.schedules import Schedule
from workflow_engine.store import codec
from workflow_engine.store.link import Link


@dataclass(frozen=True)
class ScheduleDraft:
    """A schedule to edit and then save."""

    schedule: Schedule
    now: int
    read_as: str | None = None
    """The stored text that it was read from, or None if it is new."""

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
        """Returns the names of the schedules that a worker should look at now."""
        names = await self._link.request("read_schedules", {"view": "due"})
        return [name.decode() for name in names]

    async def read(self, name: str) -> ScheduleDraft | None:
        now, text = await self._fields(name, "record")
        return (
            ScheduleDraft(Schedule.model_validate_json(text), now, text.decode()) if text else None
        )

    async def spec(self, name: str) -> RunSpec | None:
        _, bundle, config = await self._fields(name, "program", "terms")
        if bundle is None:
            return None
        return RunSpec(
            ScriptBundle.model_validate_json(bundle), RunConfig.model_validate_json(config)
        )

    async def add(self, draft: ScheduleDraft, spec: RunSpec) -> bool:
        """Stores a schedule with what it runs.

        Returns False if a new one's name is taken, or an old one has changed since it was read.
        """
        texts = {"bundle": codec.as_text(spec.bundle), "config": codec.as_text(spec.config)}
        return bool(await self._link.request("save_schedule", draft.as_swap() | texts))

    async def save(self, draft: ScheduleDraft) -> bool:
        """Saves a draft.

        Returns False if someone else has changed the schedule since it was read.
        """
        return bool(await self._link.request("save_schedule", draft.as_swap()))

    async def hold(self, name: str) -> bool:
        """Keeps other workers from a due schedule for a while. Returns whether it was still due."""
        return bool(await self._link.request("hold_schedule", {"name": name}))

    async def remove(self, name: str) -> None:
        await self._link.request("remove_schedule", {"name": name})

    async def _fields(self, name: str, *fields: str) -> Any:
        """Returns the time, and then each field."""
        request = {"view": "fields", "name": name, "fields": fields}
        return await self._link.request("read_schedules", request)
