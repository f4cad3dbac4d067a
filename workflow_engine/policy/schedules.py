"""Where a schedule meets its runs."""

from workflow_engine.core.errors import RunNotFoundError
from workflow_engine.store.schedules import ScheduleDraft
from workflow_engine.store.store import Store


async def read_schedule(store: Store, name: str) -> ScheduleDraft | None:
    """Reads a schedule, and brings its fires up to date with their runs."""
    draft = await store.schedules.read(name)
    for fire in draft.schedule.running if draft else ():
        try:
            fire.follow(await store.runs.record(str(fire.run_id)))
        except RunNotFoundError:
            fire.status, fire.reason = "cancelled", "its run was deleted before its end was seen"
    return draft
