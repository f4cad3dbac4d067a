"""A handle on one run."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Self

from workflow_engine.client.listeners import Listeners
from workflow_engine.client.progress import event_of
from workflow_engine.client.rows import Row, rows_of
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.events import Event
from workflow_engine.core.repositories import Child
from workflow_engine.core.results import RunResult, RunSummary
from workflow_engine.core.runs import Meta
from workflow_engine.core.schemas import mismatch
from workflow_engine.core.settings import Settings
from workflow_engine.core.values import encode_value
from workflow_engine.policy.children import list_children
from workflow_engine.policy.runs import publish_and_settle
from workflow_engine.store.bundles import RunBundles
from workflow_engine.store.entries import Entry
from workflow_engine.store.pushes import PushCounter
from workflow_engine.store.records import RunOutcome
from workflow_engine.store.runs import RunStore
from workflow_engine.workspace.runs import RunWorkspace

_POLL_SECONDS = 0.01


class Run:
    """A handle on a run.

    Leaving its `async with` disposes a run that was started here, and only lets go of one that was
    attached or detached.
    """

    def __init__(
        self, runs: RunStore, settings: Settings, run_id: str, meta: Meta, *, is_owned: bool
    ) -> None:
        self.id = run_id
        self.meta = meta
        self.is_owned = is_owned
        self._runs = runs
        self._settings = settings
        self._result: RunResult | None = None
        self._telling: asyncio.Task[None] | None = None

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.meta.name!r}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.is_owned:
            await self.dispose()

    async def result(self) -> RunResult:
        """Waits for the end. However the run ended, this does not raise."""
        self._result = self._result or await self._runs.wait_for_result(self.id)
        if self._telling:
            await asyncio.wait([self._telling])
        return self._result

    async def status(self) -> RunSummary:
        return (await self._runs.record(self.id)).summary()

    async def children(self) -> list[Child]:
        """Returns each of its repositories with the run there, if it has a list of them."""
        return await list_children(self._runs, self.id)

    async def events(self, *, follow: bool = True) -> AsyncIterator[Event]:
        """Yields every event up to `workflow/end`, or without `follow`, those so far."""
        async for entry in self._follow() if follow else self._runs.entries(self.id):
            if event := event_of(entry):
                yield event

    async def export(self, *, phase: str | None = None, follow: bool = False) -> AsyncIterator[Row]:
        """Yields the calls that have ended, by `seq`. With `follow`, it yields each as it ends."""
        if follow:
            async for row in rows_of(self._follow(), phase):
                yield row
        else:
            rows = [row async for row in rows_of(self._runs.entries(self.id), phase)]
            for row in sorted(rows, key=lambda row: row.seq):
                yield row

    def cancel(self, reason: str = "no reason was given") -> asyncio.Future[None]:
        """Cancels the run, whether or not it is awaited. A run that has an outcome keeps it."""
        return asyncio.ensure_future(self._stop(RunOutcome.cancelled(reason)))

    async def pause(self) -> None:
        """Stops the run's calls at their next turn, until `Engine.resume` lets it go on."""
        if not await self._runs.pause(self.id):
            status = (await self.status()).status
            raise invalid_argument(f"run {self.id} cannot be paused, as its status is {status}")

    async def answer(self, seq: int, value: object) -> None:
        """Answers an open question. One that does not fit is refused, and changes nothing."""
        call = await self._runs.call(self.id, seq)
        if call is None or call.kind != "ask":
            raise invalid_argument(
                f"run {self.id} has no question {seq}; `wfe show {self.id}` lists the open ones"
            )
        text = encode_value(value, "the answer", (await self._runs.config(self.id)).limits)
        if call.schema is not None and (fault := mismatch(call.schema, value)):
            raise invalid_argument(f"the answer does not fit the question's schema: {fault}")
        if not await self._runs.answer(self.id, seq, text):
            raise invalid_argument(
                f"question {seq} of run {self.id} is closed: it was answered, or it expired"
            )

    async def dispose(self) -> None:
        """Cancels what is left, and waits up to `dispose_grace_ms` for children to stop."""
        if self._result is None:
            await self.cancel("it was disposed")
        await self.result()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.limits.dispose_grace_ms / 1000):
                while await self._runs.stopping_calls(self.id):  # noqa: ASYNC110 (brief and rare)
                    await asyncio.sleep(_POLL_SECONDS)

    def tell(self, listeners: Listeners) -> asyncio.Task[None]:
        """Starts passing every event to the engine's listeners, before `result()` returns."""
        self._telling = self._telling or asyncio.create_task(self._tell(listeners))
        return self._telling

    async def _stop(self, outcome: RunOutcome) -> None:
        if await self._runs.stop(self.id, outcome):
            return
        if going := (await self._runs.record(self.id)).going:
            children = [
                Run(self._runs, self._settings, child, self.meta, is_owned=False) for child in going
            ]
            await asyncio.gather(*(child._stop(outcome) for child in children))
            return
        # Its worker is publishing its branch. If it has no worker, that falls to us.
        config = await self._runs.config(self.id)
        try:
            async with asyncio.timeout(config.limits.dispose_grace_ms / 1000):
                await self._runs.wait_for_result(self.id)
        except TimeoutError:
            bundles = RunBundles(self._runs, self.id)
            limit = PushCounter(self._runs, self._settings)
            workspace = RunWorkspace(
                config.workspace, self.id, self._settings, bundles, push_limit=limit
            )
            await publish_and_settle(self._runs, workspace, self.id)

    async def _tell(self, listeners: Listeners) -> None:
        async for event in self.events():
            listeners.tell(event)

    async def _follow(self) -> AsyncIterator[Entry]:
        latest = given_until = 0
        async for entries in self._runs.follow(self.id):
            for entry in entries:
                if entry.position == 1:  # after a loss, it skips what was yielded before
                    given_until = latest
                if entry.time > given_until:
                    latest = max(latest, entry.time)
                    yield entry
