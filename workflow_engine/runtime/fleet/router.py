"""Sends each job to a worker that can do it.

Workers on one queue may differ, on purpose or by mistake. One that may not serve a run, or whose
attempt fails for a fault of its own such as a wrong key, passes the job on. The job fails only
once every live worker has found that it cannot do it.
"""

import asyncio
import time
from dataclasses import dataclass

from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.queues import DEFAULT_POOL, queue_name
from workflow_engine.core.results import Usage
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.values import well_formed
from workflow_engine.core.workers import WorkerInfo
from workflow_engine.policy.eligibility import model_refusal, refusal
from workflow_engine.store.records import Claim, Unfitness
from workflow_engine.store.store import Store

_REQUEUE_SECONDS = 0.05  # so that a job does not spin while the worker that it needs is busy
_RETRY_SECONDS = 30  # after a fault, which may pass, as when a disk is cleared
_MAX_CACHED_RUNS = 1024


@dataclass(frozen=True)
class Eligibility:
    config: RunConfig
    refusal: WorkflowError | None
    """Why this worker may not serve the run's calls."""


class Router:
    def __init__(self, store: Store, worker_id: str, info: WorkerInfo) -> None:
        self._store = store
        self._worker_id = worker_id
        self._info = info
        self._eligibility: dict[str, asyncio.Task[Eligibility]] = {}
        self._faults: dict[object, tuple[float, str]] = {}
        """The time and the cause of the last fault in each kind of call, until one succeeds."""
        self._problem: str | None = None

    async def eligibility(self, run_id: str) -> Eligibility:
        """Reads a run's config once, however many of its calls arrive together."""
        if run_id not in self._eligibility:
            if len(self._eligibility) == _MAX_CACHED_RUNS:
                del self._eligibility[next(iter(self._eligibility))]
            self._eligibility[run_id] = asyncio.create_task(self._read_eligibility(run_id))
        reading = self._eligibility[run_id]
        return reading.result() if reading.done() else await asyncio.shield(reading)

    def unfitness(self, eligibility: Eligibility, model: str | None) -> Unfitness | None:
        if eligibility.refusal:
            return Unfitness.CANNOT_DO_IT
        fault = self._faults.get(_kind(eligibility.config, model)) if self._faults else None
        is_recent = fault and time.monotonic() < fault[0] + _RETRY_SECONDS
        return Unfitness.FAILED_AT_A_LIKE_JOB if is_recent else None

    async def requeue(self, run_id: str, seq: int) -> None:
        """Passes on a job that this worker has not claimed."""
        await asyncio.sleep(_REQUEUE_SECONDS)
        await self._store.jobs.requeue(run_id, seq)

    async def decline(self, claim: Claim, cause: str, usage: Usage | None = None) -> bool:
        """Passes on a job that this worker has claimed. Returns False if nobody else can do it."""
        reason = f"worker {self._info.name} could not do it: {cause}"
        return await self._store.jobs.decline(claim, well_formed(reason), usage)

    def signed(self, cause: str) -> str:
        """Returns an error's text with this worker's name, unless the worker is embedded."""
        pool = self._info.pool
        is_embedded = pool != DEFAULT_POOL and queue_name("runs", pool) in self._info.slots
        return cause if is_embedded else f"{cause} (on worker {self._info.name})"

    async def note_outcome(self, config: RunConfig, model: str | None, fault: str | None) -> None:
        """Remembers a fault of this worker's, or forgets it once such a call has succeeded."""
        if not (fault or self._faults):
            return
        self._faults.pop(_kind(config, model), None)
        if fault:
            self._faults[_kind(config, model)] = time.monotonic(), fault
        _, latest = max(self._faults.values(), default=(0, None))
        if latest != self._problem:
            self._problem = latest
            await self._store.fleet.set_problem(self._worker_id, latest)

    async def _read_eligibility(self, run_id: str) -> Eligibility:
        try:
            config = await self._store.runs.config(run_id)
        except Exception:
            self._eligibility.pop(run_id, None)
            raise
        capabilities = self._info.capabilities
        # Workers often differ in their grants on purpose, but seldom in their models.
        if config.may_call_agent and (error := model_refusal(config, capabilities, None)):
            await self.note_outcome(config, capabilities.model_for(config), error.message)
        return Eligibility(config, refusal(config, capabilities, "agents"))


def _kind(config: RunConfig, model: str | None) -> object:
    """Calls of one kind need the same of their worker."""
    return config.provider, model, config.workspace and config.workspace.address
