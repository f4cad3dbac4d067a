"""Drives a run that has many repositories: it starts their children, and collects the results.

It keeps nothing in memory. Each time that a child ends, any worker reads the run and takes the next
step, and in between the run is parked.
"""

import asyncio
import json

from workflow_engine.core.calls import Call
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.repositories import Repository, as_row, child_id
from workflow_engine.core.runs import RunSpec
from workflow_engine.core.settings import Settings
from workflow_engine.policy.children import children_of
from workflow_engine.policy.pull_requests import forge_refusal
from workflow_engine.policy.schedules import workspace_for_fire
from workflow_engine.store import codec
from workflow_engine.store.entries import CallResult, RunEnded
from workflow_engine.store.jobs import ClaimedRun
from workflow_engine.store.records import (
    ChildStart,
    Claim,
    CommitBase,
    FolderState,
    RunOutcome,
    RunRecord,
    ScheduleCall,
)
from workflow_engine.store.store import Store

_ANY_LEDGER = CommitBase(position=0, time=0, calls=0, notes=0)


async def drive_parent(
    store: Store, settings: Settings, claim: Claim, run: ClaimedRun
) -> RunEnded | None:
    """Returns the run's last entry, or None once it is parked."""
    parent = _Parent(store, settings, claim, run)
    while not (record := await store.runs.record(claim.run_id)).settled:
        has_moved = not record.stop_reason and await parent.advance(record)
        if not has_moved and await store.jobs.park_script(claim, record.length, None):
            return None
    return await anext(
        entry async for entry in store.runs.entries(claim.run_id) if isinstance(entry, RunEnded)
    )


class _Parent:
    def __init__(self, store: Store, settings: Settings, claim: Claim, run: ClaimedRun) -> None:
        self._store = store
        self._settings = settings
        self._claim = claim
        self._run = run
        self._repositories = dict(enumerate(run.config.repositories, 1))

    async def advance(self, record: RunRecord) -> bool:
        """Takes the next step. Returns False if there is none until a child ends."""
        started = await self._store.runs.digests(record.run_id)
        left = [seq for seq in self._repositories if seq not in started]
        if not started and (refusal := await self._forge_refusal()):
            code = ErrorCode.SETTINGS_INVALID
            await self._end(RunOutcome(stop_reason="error", error=refusal, error_code=code))
        elif done := [seq for seq in left if self._repositories[seq].is_done]:
            await asyncio.gather(*map(self._keep, done))
        elif left and not record.is_budget_spent:
            config = await self._store.runs.config(record.run_id)  # A pause may have changed it.
            spec, due = RunSpec(self._run.bundle, config), left[: self._room(record)]
            return any(await asyncio.gather(*(self._start(seq, spec) for seq in due)))
        elif not record.open:
            await self._end(await self._outcome(record))
        else:
            return False
        return True

    def _room(self, record: RunRecord) -> int:
        most = self._run.config.limits.max_concurrent_workspaces
        if record.status == "paused":
            return 0
        return max(min(most, record.calls_until_pause or most) - record.open, 0)

    async def _forge_refusal(self) -> str | None:
        """Checks a fleet's tokens before any child spends. In a fire, each child fails alone."""
        config = self._run.config
        if not config.pr:
            return None
        turns = asyncio.Semaphore(config.limits.max_concurrent_workspaces)

        async def check(repository: Repository) -> str | None:
            async with turns:
                return await forge_refusal(config.for_repository(repository), self._settings)

        due = [each for each in config.repositories if not (each.is_done or each.source)]
        return next(filter(None, await asyncio.gather(*map(check, due))), None)

    async def _keep(self, seq: int) -> None:
        """Records an earlier parent's child as a reused call."""
        result = await self._store.runs.result(str(self._repositories[seq].earlier))
        call = self._call(seq)
        call.reused = CallResult(outcome="completed", value=json.dumps(result and result.value))
        await self._store.jobs.commit(self._claim, _ANY_LEDGER, [], [call], None)

    async def _start(self, seq: int, parent: RunSpec) -> str:
        """Returns the child's id, which is empty if the run was paused or stopped meanwhile."""
        repository, record, outcome = self._repositories[seq], self._run.record, None
        spec = parent.for_child(record.run_id, repository).at(
            parent.bundle.clock or record.started_at
        )
        if repository.source:
            try:
                workspace = await workspace_for_fire(
                    self._store, repository.source, spec.config, self._settings
                )
            except (WorkflowError, OSError) as error:
                workspace = None
                outcome = RunOutcome(stop_reason="error", error=f"it could not start: {error}")
            spec = RunSpec(spec.bundle, spec.config.model_copy(update={"workspace": workspace}))
        fingerprint = repository.fingerprint
        return await self._store.runs.start(
            child_id(record.run_id, seq),
            spec,
            pool=record.pool,
            concurrency=record.max_concurrent,
            resumed_from=repository.earlier,
            folder=FolderState(fingerprint=fingerprint) if fingerprint else None,
            outcome=outcome,
            child=ChildStart(claim=self._claim, call=self._call(seq)),
        )

    def _call(self, seq: int) -> ScheduleCall:
        address = self._repositories[seq].address
        call = Call(seq=seq, kind="run", prompt=address, label=address)
        return ScheduleCall(seq=seq, label=address, call=codec.as_text(call), digest="", queue="")

    async def _outcome(self, record: RunRecord) -> RunOutcome:
        rows = []
        for repository, child in await children_of(self._store.runs, record.run_id):
            result = child and await self._store.runs.result(child.run_id)
            rows.append(as_row(repository.address, child, result and result.value))
        if not record.is_budget_spent:
            return RunOutcome(stop_reason="completed", value=json.dumps(rows))
        return RunOutcome(
            stop_reason="error",
            value=json.dumps(rows),
            error="the budget that the repositories share is spent; go on with "
            f"`wfe resume {record.run_id}` and a higher --budget or --max-cost",
            error_code=ErrorCode.BUDGET_EXCEEDED,
        )

    async def _end(self, outcome: RunOutcome) -> None:
        await self._store.jobs.commit(self._claim, _ANY_LEDGER, [], [], outcome)
