"""Deletes runs, and whatever they have left on their remotes."""

from contextlib import suppress

from workflow_engine.core.errors import RunNotFoundError
from workflow_engine.core.results import RunSummary
from workflow_engine.core.settings import Settings
from workflow_engine.policy.branches import Branch
from workflow_engine.store.runs import RunStore


async def delete_run(runs: RunStore, settings: Settings, run: RunSummary) -> bool:
    """False if it is still going, or being resumed."""
    may_have_leftovers = run.status != "completed" or (run.changes and run.changes.problem)
    config = await runs.config(run.run_id) if may_have_leftovers else None
    is_deleted = await runs.delete(run.run_id)
    if is_deleted and config:
        await Branch(runs, settings, run.run_id, config).forget()
    return is_deleted


async def prune(runs: RunStore, settings: Settings, older_than_seconds: float) -> list[str]:
    """Gives the ids of the runs that it deleted."""
    cut_off = await runs.now() - older_than_seconds * 1000
    old = [run async for run in runs.newest_first() if run.ended_at and run.ended_at <= cut_off]
    deleted = []
    for run in old:
        with suppress(RunNotFoundError):  # someone else has just deleted it
            if await delete_run(runs, settings, run):
                deleted.append(run.run_id)
    return deleted
