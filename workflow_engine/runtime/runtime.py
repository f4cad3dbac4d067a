"""One worker's share of the engine, from joining the fleet to leaving it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, nullcontext, suppress
from functools import partial
from typing import Protocol

from workflow_engine.core.errors import RunNotFoundError, WorkflowError
from workflow_engine.core.queues import queue_name
from workflow_engine.core.runs import new_id
from workflow_engine.core.settings import Settings
from workflow_engine.core.workers import WorkerInfo
from workflow_engine.machine.otel import span_exporters
from workflow_engine.policy.eligibility import refusal
from workflow_engine.policy.runs import prune
from workflow_engine.providers.registry import Providers
from workflow_engine.runtime.calls.attempt import Attempt
from workflow_engine.runtime.calls.context import WorkerContext
from workflow_engine.runtime.fleet.batches import BatchRunner
from workflow_engine.runtime.fleet.claims import Claims, RevokedError
from workflow_engine.runtime.fleet.heartbeat import Heartbeat
from workflow_engine.runtime.fleet.router import Eligibility, Router
from workflow_engine.runtime.fleet.scheduler import Scheduler
from workflow_engine.runtime.fleet.webhooks import RunReporter
from workflow_engine.runtime.runs.driver import drive
from workflow_engine.runtime.runs.parent import drive_parent
from workflow_engine.script.pool import ScriptPool, ScriptProcessDied
from workflow_engine.store.archive import Archive
from workflow_engine.store.entries import CallResult, RunEnded
from workflow_engine.store.jobs import FencedError, ParkedError, UnfitError
from workflow_engine.store.ledger import RewoundError
from workflow_engine.store.records import SCRIPT_JOB, Claim, RunOutcome, TaskEvent
from workflow_engine.store.store import Store
from workflow_engine.workspace import collect_garbage
lazy from workflow_engine.runtime.fleet.tracing import Tracing

logger = logging.getLogger(__name__)

_RECONCILE_SECONDS = 10
_LEAVE_SECONDS = 5
_PRUNE_SECONDS = 600


class JobObserver(Protocol):
    def began(self, run_id: str, seq: int, facts: dict[str, str | None]) -> None:
        """Is called when this worker has claimed a job."""

    def ended(self, event: TaskEvent) -> None:
        """Is called when a job has ended or been queued again without its own worker saying so."""


class Runtime:
    """Does a worker's jobs.

    `run_script` and `run_call` return None for a job that is not theirs to do, and raise
    `RevokedError` for one that they began and did not finish.
    """

    def __init__(
        self,
        settings: Settings,
        info: WorkerInfo,
        scripts: ScriptPool | None,
        observer: JobObserver,
    ) -> None:
        worker_id, url = new_id(), str(settings.redis_url)
        self.store = Store(url)
        self._settings = settings
        self._scripts = scripts
        self._providers = Providers(settings)
        self._is_stopping = asyncio.Event()
        self._tracing = _start_tracing(self.store, info)
        self._context = WorkerContext(
            settings,
            info.capabilities,
            self._providers,
            self.store.jobs,
            self._is_stopping,
            self._tracing.provider if self._tracing else None,
        )
        self._router = Router(self.store, worker_id, info)
        self._claims = Claims(self.store, worker_id, info.name)
        self._heartbeat = Heartbeat(url, worker_id, info, self._on_revoked, observer.ended)
        self._reporter = RunReporter(self.store)
        queues = [queue for queue in info.slots if queue == queue_name("agents", info.pool)]
        self._batches = BatchRunner(self.store.batches, self._providers, worker_id, queues)
        self._observer = observer
        self._name = info.name
        self._in_doubt = asyncio.Event()
        self._resources = AsyncExitStack()

    async def start(self) -> None:
        if self._scripts:
            await self._resources.enter_async_context(self._scripts)
        await self._resources.enter_async_context(self.store)
        if not self.store.is_durable:
            logger.warning("Redis has `appendonly no`: if it restarts, it loses runs")
        self._resources.push_async_callback(self._providers.aclose)
        if archive := Archive.of(self._settings):  # first, since a full Redis lets no worker join
            draining = asyncio.create_task(self.store.archiver(archive).keep_draining())
            self._resources.callback(draining.cancel)
        await self._heartbeat.start()
        self._batches.start()
        self._resources.callback(self._batches.close)
        self._resources.callback(asyncio.create_task(self._keep_reconciled()).cancel)
        self._resources.callback(asyncio.create_task(self._reporter.keep_reporting()).cancel)
        self._resources.callback(asyncio.create_task(_maintain(self.store, self._settings)).cancel)
        if self._tracing:
            self._resources.callback(asyncio.create_task(self._tracing.keep_exporting()).cancel)

    async def stop(self, must_hurry: Callable[[], bool]) -> None:
        """Hands runs over at once, and calls at their next turn or after the grace period."""
        self._is_stopping.set()
        for active in self._claims:
            if active.claim.seq == SCRIPT_JOB:
                active.revoke()
        finishing = asyncio.create_task(self._batches.finish())
        self._resources.callback(finishing.cancel)
        await self._until_idle(self._settings.shutdown_grace_ms / 1000, must_hurry, finishing)
        for active in self._claims:
            active.revoke()
        await self._until_idle(_LEAVE_SECONDS, lambda: False)
        with suppress(TimeoutError):  # with Redis away, the others will find this worker dead
            await asyncio.wait_for(self._heartbeat.leave(), _LEAVE_SECONDS)
            # An embedded run's last post has no other worker.
            await asyncio.wait_for(self._reporter.report_due(), _LEAVE_SECONDS)
        if self._tracing:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._tracing.flush(), _LEAVE_SECONDS)
        await self._resources.aclose()

    async def run_script(self, run_id: str) -> RunEnded | None:
        if self._scripts is None or await self._claims.is_at_work_on(run_id, SCRIPT_JOB):
            return None
        with self._claims.hold(run_id, SCRIPT_JOB) as active:
            claiming = self.store.jobs.claim_run(active.claim, is_traced=bool(self._tracing))
            if (run := await self._unless_unfit(active.claim, claiming)) is None:
                return None
            if error := refusal(run.config, self._context.capabilities, "runs"):
                await self._reject_run(active.claim, error)
                return None
            self._claims.grant(active)
            self._observer.began(
                run_id, SCRIPT_JOB, {"name": run.record.name, "parent": run.config.parent}
            )
            if self._is_stopping.is_set():
                active.revoke()
            work = partial(drive, self.store, self._scripts, self._settings, active.claim, run)
            if run.config.repositories:
                work = partial(drive_parent, self.store, self._settings, active.claim, run)
            return await self._releasing_on_failure(active.claim, active.until_revoked(work))

    async def run_call(self, run_id: str, seq: int, model: str | None) -> CallResult | None:
        if await self._claims.is_at_work_on(run_id, seq):
            return None
        try:
            eligibility = await self._router.eligibility(run_id)
        except RunNotFoundError:  # it has been pruned
            return None
        config = eligibility.config
        rate_limit = self._context.rate_limit_for(config, model)
        model = None if model is None else self._context.capabilities.model_for(config, model)
        with self._claims.hold(run_id, seq) as active:
            unfitness = self._router.unfitness(eligibility, model)
            claiming = self.store.jobs.claim_call(active.claim, rate_limit, unfitness)
            if (claimed := await self._unless_unfit(active.claim, claiming)) is None:
                return None
            self._claims.grant(active)
            call = claimed.call
            facts = {
                "label": call.label,
                "phase": call.phase,
                "model": model,
                "parent": config.parent,
            }
            self._observer.began(run_id, seq, facts)
            config = claimed.revised_config or config
            attempt = Attempt(self._context, active, claimed, config, rate_limit)
            work = self._see_through(attempt, active.claim, eligibility, model)
            with self._tracing.within_call(run_id, seq) if self._tracing else nullcontext():
                return await self._releasing_on_failure(active.claim, work, attempt)

    async def revoke(self, run_id: str, seq: int) -> None:
        """Cancels a run, or fails one of its calls."""
        cause = "its Celery task was revoked"
        with suppress(RunNotFoundError):
            if seq == SCRIPT_JOB:
                await self.store.runs.stop(run_id, RunOutcome.cancelled(cause))
            else:
                await self.store.jobs.fail_call(run_id, seq, cause, self._name)

    async def _unless_unfit[T](self, claim: Claim, claiming: Awaitable[T]) -> T | None:
        try:
            return await claiming
        except UnfitError:
            await self._router.requeue(claim.run_id, claim.seq)
            return None

    async def _reject_run(self, claim: Claim, error: WorkflowError) -> None:
        if not await self._router.decline(claim, error.message):
            outcome = RunOutcome(
                stop_reason="error",
                error=self._router.signed(error.message),
                error_code=error.code,
                is_orphaned=True,
            )
            await self.store.runs.stop(claim.run_id, outcome)

    async def _see_through(
        self, attempt: Attempt, claim: Claim, eligibility: Eligibility, model: str | None
    ) -> CallResult | None:
        """Makes the attempt, and ends its call unless another worker may do better."""
        try:
            result = await attempt.make(eligibility.refusal)
        except ParkedError as parked:
            await attempt.park(parked.parking)
            return None
        fault = result.error if attempt.is_workers_fault else None
        if fault or result.outcome == "completed":
            await self._router.note_outcome(eligibility.config, model, fault)
        if fault:
            logger.warning("this worker cannot make the call: %s", fault)
            if await self._router.decline(claim, fault, attempt.usage):
                return None
            result.error = self._router.signed(fault)
        return await attempt.finish(result)

    async def _releasing_on_failure[T](
        self, claim: Claim, work: Awaitable[T], attempt: Attempt | None = None
    ) -> T:
        try:
            return await work
        except RevokedError, FencedError, RewoundError:
            reason, is_loss = "its worker handed it over", False
        except ScriptProcessDied:
            reason, is_loss = "its script's process was killed", True
        except Exception as error:
            logger.exception("the worker failed")
            reason, is_loss = f"its worker failed with {error!r}", True
        folder = await attempt.folder_state() if attempt else None
        await self.store.jobs.release(claim, reason, is_loss=is_loss, folder=folder)
        raise RevokedError(reason)

    def _on_revoked(self, token: str | None) -> None:
        if token:
            self._claims.revoke(token)
        else:
            self._in_doubt.set()

    async def _keep_reconciled(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._in_doubt.wait(), _RECONCILE_SECONDS)
            self._in_doubt.clear()
            try:
                await self._claims.reconcile()
            except Exception:
                logger.exception("could not check this worker's claims")

    async def _until_idle(
        self, seconds: float, must_hurry: Callable[[], bool], *tasks: asyncio.Task[None]
    ) -> None:
        def is_busy() -> bool:
            return bool(self._claims) or not all(task.done() for task in tasks)

        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while is_busy() and not must_hurry():  # noqa: ASYNC110 (a signal sets a flag)
                    await asyncio.sleep(0.01)


def _start_tracing(store: Store, info: WorkerInfo) -> Tracing | None:
    if not (exporters := span_exporters()):
        return None
    try:
        return Tracing(store, info, [exporter.load()() for exporter in exporters])
    except (ValueError, RuntimeError) as error:
        logger.warning("traces are off, since %s; correct the OTEL_* variables", error)
        return None


async def _maintain(store: Store, settings: Settings) -> None:
    await asyncio.gather(Scheduler(store, settings).keep_firing(), _keep_pruning(store, settings))


async def _keep_pruning(store: Store, settings: Settings) -> None:
    while True:
        try:
            if settings.retention_days:
                await prune(store.runs, settings, settings.retention_days * 86_400)
            await collect_garbage(settings)
        except Exception:
            logger.exception("housekeeping failed")
        await asyncio.sleep(_PRUNE_SECONDS)
