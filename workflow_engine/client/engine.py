"""Starts runs, and finds them again."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, Unpack
from weakref import WeakSet

from workflow_engine.client.catalog import read_script
from workflow_engine.client.checks import Findings
from workflow_engine.client.host import Host
from workflow_engine.client.listeners import Listener, Listeners
from workflow_engine.client.pausing import unpause
from workflow_engine.client.repositories import ParentPlanner, has_many
from workflow_engine.client.run import Run
from workflow_engine.client.schedules import Schedules
from workflow_engine.client.spec import build_spec, check_unchanged, find_problems, look_at_folder
from workflow_engine.core.errors import (
    RunNotFoundError,
    StoreUnavailableError,
    invalid_argument,
)
from workflow_engine.core.options import StartOptions, check_options
from workflow_engine.core.results import RunSummary
from workflow_engine.core.runs import RunSpec, new_id
from workflow_engine.core.settings import Settings
from workflow_engine.policy.runs import delete_run, prune
from workflow_engine.store.pushes import PushCounter
from workflow_engine.store.records import RunOutcome
from workflow_engine.store.runs import RunStore, digest_of
from workflow_engine.store.store import Store

logger = logging.getLogger(__name__)

_SIGNALLED = "its signal was set"


class BaseEngine:
    """Starts and finds runs.

    Closing it leaves a fleet's runs going, and waits for embedded ones.
    """

    def __init__(self, settings: Settings, host: Host) -> None:
        self.settings = settings
        self.host = host
        self._store: Store | None = None
        self._listeners = Listeners()
        self._handles: WeakSet[Run] = WeakSet()
        self._awaited_at_close: set[Run] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._store = await self.host.open()
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        is_interrupted = error_type is not None and not issubclass(error_type, Exception)
        try:
            for run in list(self._awaited_at_close):
                await (run.dispose() if is_interrupted else run.result())
            await self._listeners.finish(self.settings.limits.dispose_grace_ms / 1000)
        finally:
            for task in self._tasks:
                task.cancel()
            self._store = None
            await self.host.close()

    @property
    def store(self) -> Store:
        if self._store is None:
            raise RuntimeError("the engine is not open: use it inside `async with Engine()`")
        return self._store

    @property
    def schedules(self) -> Schedules:
        return Schedules(self)

    def on(self, event_type: str, listener: Listener) -> Callable[[], object]:
        """Listens to the runs started or attached here, where "*" is every type of event.

        Returns a function that removes the listener.
        """
        remove = self._listeners.add(event_type, listener)
        for run in self._handles:
            self._keep(run.tell(self._listeners))
        return remove

    async def start(
        self,
        script: str | Path | None = None,
        *,
        workflow: str | None = None,
        **options: Unpack[StartOptions],
    ) -> Run:
        """Starts a script, given as text or a path, or else the saved `workflow` of that name.

        A refusal raises `WorkflowError`, and then no run exists.
        """
        text, file = read_script(script, workflow, self.settings.limits)
        checked = check_options({"file": file, **options})
        return await self._queue(await self._plan(text, checked), checked)

    async def plan(self, script: str, **options: Unpack[StartOptions]) -> RunSpec:
        """Makes every check of `start`, and returns what it would store."""
        return await self._plan(script, check_options(options))

    async def resume(
        self,
        run_id: str,
        script: str | None = None,
        *,
        force: bool = False,
        **options: Unpack[StartOptions],
    ) -> Run:
        """Starts a new run that reuses the results of a settled or interrupted one.

        A paused run goes on under its own id, with any new budget or caps. Without `script`, a run
        that was resumed before goes on from its newest successor, and if that is still going, it
        is returned. `force` goes on in a folder that has changed, and lets an edit be made there
        again.
        """
        checked = check_options(options)
        record = await self._runs.record(run_id := await self._runs.resolve(run_id))
        if script is None and record.resumed_by:
            record = await self._runs.newest_successor(run_id)
        if record.status == "paused":
            await unpause(self._runs, self.settings, record.run_id, script, checked)
            return await self.attach(record.run_id)
        if record.run_id != run_id and not record.settled and not checked.get("dry_run"):
            return await self.attach(record.run_id)
        run_id = record.run_id
        if not record.settled:
            raise invalid_argument(
                f"run {run_id} is still {record.status}; wait for it, or `wfe cancel {run_id}`"
            )
        if record.dry_run:
            raise invalid_argument(
                f"run {run_id} was a dry run, with nothing to reuse; use `wfe run`"
            )
        earlier = await self._runs.spec(run_id)
        # The script sees the first run's start as its own.
        earlier = earlier.at(earlier.bundle.clock or record.started_at)
        spec = await self._plan(script, checked, earlier, run_id, force=force)
        if not force:
            await check_unchanged(spec.config, earlier.config, record)
        return await self._queue(spec, checked, resumed_from=run_id, is_sole=script is None)

    async def check(self, script: str, **options: Unpack[StartOptions]) -> Findings:
        """Returns the problems that `start` would find. Bad syntax or meta raises, as there."""
        return await find_problems(script, check_options(options), self.settings, self.host)

    async def attach(self, run_id: str) -> Run:
        meta = await self._runs.meta(run_id := await self._runs.resolve(run_id))
        return self._adopt(Run(self._runs, self.settings, run_id, meta, is_owned=False))

    async def runs(self, before: str | None = None) -> AsyncIterator[RunSummary]:
        """Yields all runs, or those that started before the run `before`, newest first."""
        async for run in self._runs.newest_first(before and await self._runs.resolve(before)):
            yield run

    async def prune(self, older_than: timedelta) -> list[str]:
        """Deletes the runs that ended longer ago than this, and returns their ids."""
        return await prune(self._runs, self.settings, older_than.total_seconds())

    async def delete(self, run_id: str) -> None:
        record = await self._runs.record(await self._runs.resolve(run_id))
        if not await delete_run(self._runs, self.settings, record):
            raise invalid_argument(
                f"run {run_id} is still going, or a run that resumed it still needs its results; "
                "wait for that, or prune the later run first. A child is deleted with its parent"
            )

    @property
    def _runs(self) -> RunStore:
        return self.store.runs

    async def _plan(
        self,
        script: str | None,
        options: StartOptions,
        earlier: RunSpec | None = None,
        resumed: str | None = None,
        *,
        force: bool = False,
    ) -> RunSpec:
        if not has_many(options, earlier):
            limit = PushCounter(self._runs, self.settings)
            return await build_spec(
                script, options, self.settings, self.host, earlier, force=force, push_limit=limit
            )
        planner = ParentPlanner(self.settings, self.host, self._runs, options, force)
        return await planner.plan(script, earlier, resumed)

    async def _queue(
        self,
        spec: RunSpec,
        options: StartOptions,
        resumed_from: str | None = None,
        *,
        is_sole: bool = False,
    ) -> Run:
        signal, key, detach = options.get("signal"), options.get("key"), bool(options.get("detach"))
        await self.host.accept(spec.config, detach=detach)
        is_signalled = signal and signal.is_set()
        starting = self._runs.start(
            fresh_id := new_id(),
            spec,
            pool=self.host.pool,
            concurrency=self.host.default_concurrency,
            key=key,
            resumed_from=resumed_from,
            is_sole_successor=is_sole and not spec.config.dry_run,
            folder=await look_at_folder(spec.config),
            outcome=RunOutcome.cancelled(_SIGNALLED) if is_signalled else None,
        )
        run_id = await self._undone_if_cancelled(asyncio.ensure_future(starting), fresh_id)
        if (
            key
            and run_id != fresh_id
            and (await self._runs.record(run_id)).digest != digest_of(spec)
        ):
            raise invalid_argument(
                f"the key {key!r} belongs to run {run_id}, which has another script or "
                "other args; use a new key"
            )
        is_owned = run_id == fresh_id and not detach
        run = self._adopt(
            Run(self._runs, self.settings, run_id, spec.bundle.meta, is_owned=is_owned)
        )
        if signal or (is_owned and self.host.is_embedded):
            self._spawn(self._watch_over(run, signal))
        if is_owned and self.host.is_embedded:
            self._awaited_at_close.add(run)
        return run

    async def _undone_if_cancelled(self, starting: asyncio.Future[str], run_id: str) -> str:
        """Stops the new run if the caller is cancelled, since nobody would have its id."""
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            undoing = self._spawn(self._undo(starting, run_id))
            await asyncio.wait([undoing], timeout=self.settings.limits.dispose_grace_ms / 1000)
            raise

    async def _undo(self, starting: asyncio.Future[str], run_id: str) -> None:
        with suppress(RunNotFoundError, StoreUnavailableError):  # then it never started
            await starting
            await self._runs.stop(run_id, RunOutcome.cancelled("its start was interrupted"))

    def _adopt(self, run: Run) -> Run:
        self._handles.add(run)
        if self._listeners:
            self._keep(run.tell(self._listeners))
        return run

    async def _watch_over(self, run: Run, signal: asyncio.Event | None) -> None:
        async def cancel_when_set(signal: asyncio.Event) -> None:
            await signal.wait()
            await run.cancel(_SIGNALLED)

        canceller = signal and self._spawn(cancel_when_set(signal))
        await run.result()
        self._awaited_at_close.discard(run)
        if canceller:
            canceller.cancel()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        return self._keep(asyncio.create_task(work))

    def _keep(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
