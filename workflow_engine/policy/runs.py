"""Ends runs and deletes them, which both clients and workers do."""

from contextlib import suppress

from workflow_engine.core.errors import RunNotFoundError
from workflow_engine.core.results import RunSummary
from workflow_engine.core.settings import Settings
from workflow_engine.machine.git import GitError
from workflow_engine.policy.children import child_ids
from workflow_engine.policy.pull_requests import add_pull_request
from workflow_engine.store.runs import RunStore
from workflow_engine.workspace.runs import RunWorkspace


async def delete_run(runs: RunStore, settings: Settings, run: RunSummary) -> list[str]:
    """Deletes a run and its children, and returns their ids.

    It returns none if the run is still going, or another run needs its results.
    """
    is_clean = run.status == "completed" and not run.agents_failed
    may_have_leftovers = not is_clean or (run.changes and run.changes.problem)
    config = await runs.config(run.run_id) if may_have_leftovers else None
    children = await child_ids(runs, run.run_id) if run.repositories else []
    if not await runs.delete(run.run_id):
        return []
    deleted = [run.run_id]
    for child in children:
        with suppress(RunNotFoundError):
            deleted += await delete_run(runs, settings, await runs.record(child))
    if config:
        with suppress(GitError, OSError):
            await RunWorkspace(config.workspace, run.run_id, settings).delete_attempts()
    return deleted


async def prune(runs: RunStore, settings: Settings, older_than_seconds: float) -> list[str]:
    """Deletes the runs that ended longer ago than this, and returns their ids."""
    cut_off = await runs.now() - older_than_seconds * 1000
    old = [run async for run in runs.newest_first() if run.ended_at and run.ended_at <= cut_off]
    deleted = []
    for run in old:
        with suppress(RunNotFoundError):  # someone else has just deleted it
            deleted += await delete_run(runs, settings, run)
    return deleted


async def publish_and_settle(runs: RunStore, workspace: RunWorkspace, run_id: str) -> None:
    """Pushes a stopped run's branch, opens its pull request, and ends it. Anyone may repeat it."""
    record = await runs.record(run_id)
    if record.status == "stopping" and not record.open:
        completed = record.stop_reason == "completed"
        changes = await workspace.publish(record.head, completed=completed)
        if changes and completed:
            await add_pull_request(runs, workspace.settings, record, changes)
        await runs.settle(run_id, changes)
