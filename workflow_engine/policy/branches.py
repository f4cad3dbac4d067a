"""A run's git branch: where the ledger, which holds its head, meets its workspace."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from workflow_engine.core.runs import RunConfig
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import GitWorkspace
from workflow_engine.store.records import ScheduleCall, TimerFired
from workflow_engine.store.runs import RunStore
from workflow_engine.workspace import GitError, RunWorkspace


class Branch:
    """Does nothing for a run that has none."""

    def __init__(self, runs: RunStore, settings: Settings, run_id: str, config: RunConfig) -> None:
        workspace = config.workspace
        self._runs = runs
        self._run_id = run_id
        self._place = RunWorkspace(workspace, run_id, settings)
        is_writable = isinstance(workspace, GitWorkspace) and workspace.writable
        self._base = workspace.base if workspace and is_writable else None

    async def inherit(self, heads: Iterable[str]) -> None:
        for head in set(heads) - {self._base} if self._base else ():
            await self._place.inherit(head)

    async def reapply(self, steps: Sequence[ScheduleCall | TimerFired]) -> None:
        """Puts reused calls' commits on the head. One that does not apply runs afresh."""
        head = (await self._runs.record(self._run_id)).head if self._base else None
        for step in steps:
            if isinstance(step, ScheduleCall) and step.reused and step.reused.landed:
                if head is None:  # a dry run has no workspace
                    step.reused.landed = None
                elif landed := await self._place.reapply(step.reused.landed, head):
                    step.reused.landed, head = landed, landed.commit
                else:
                    step.reused, step.ends_reuse = None, True

    async def publish_and_settle(self) -> None:
        """Anyone may do this, any number of times, for a stopping run that has no open call."""
        record = await self._runs.record(self._run_id)
        if record.status == "stopping" and not record.open:
            changes = await self._place.publish(
                record.head, completed=record.stop_reason == "completed"
            )
            await self._runs.settle(self._run_id, changes)

    async def forget(self) -> None:
        """Deletes what a run that was never published has left on the remote."""
        with suppress(GitError, OSError):
            await self._place.delete_attempts()
