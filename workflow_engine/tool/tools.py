"""Answers a model's tool calls with the engine."""

import asyncio
import hashlib
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack, cast

from pydantic import ValidationError

from workflow_engine.api import Engine, Run
from workflow_engine.client.catalog import Catalog
from workflow_engine.client.grants import granted_terms, resume_options
from workflow_engine.client.options import Grant, StartOptions, check_options
from workflow_engine.client.reports import report_run
from workflow_engine.core.errors import WorkflowError, invalid_argument
from workflow_engine.core.models import violations
from workflow_engine.tool import replies, requests
from workflow_engine.tool.definitions import Definition, define, means_of
from workflow_engine.tool.progress import OnProgress, follow
from workflow_engine.tool.replies import Json, Reply

_RUNS_SEARCHED = 200
_RUNS_LISTED = 20


class WorkflowTools:
    """`workflow` and its companions, on an open engine.

    Runs are detached, so only a cancel stops one: they outlive the engine and its process.
    """

    def __init__(self, engine: Engine, **grant: Unpack[Grant]) -> None:
        self._engine = engine
        self._grant = cast(StartOptions, grant)
        check_options(self._grant)
        # By this, a later conversation in the same folder finds these runs.
        self._parent = f"tool-{hashlib.sha256(bytes(Path.cwd())).hexdigest()[:12]}"
        self._has_let_go = False
        self._latest: tuple[Json, str] | None = None

    async def definitions(self) -> list[Definition]:
        try:
            means = means_of(await granted_terms(self._engine, self._grant))
        except WorkflowError as error:  # It may pass, as uncommitted work on a fleet does.
            means = f"When this was written, runs here were refused: {error}."
        return define(means, self._catalog())

    async def call(
        self, name: str, arguments: Mapping[str, object], on_progress: OnProgress | None = None
    ) -> Reply:
        """A refusal is a reply too. Cancelling this cancels the run that it started."""
        try:
            return await self._answer(_parse(name, arguments), on_progress)
        except WorkflowError as error:
            return replies.refusal(error)

    def let_go(self) -> None:
        """For shutting down: from now on, a call that is cancelled leaves its run going."""
        self._has_let_go = True

    async def _answer(self, request: requests.Request, on_progress: OnProgress | None) -> Reply:
        match request:
            case requests.Workflow():
                background = isinstance(request, requests.Start)
                return await self._launch(self._start(request), background, on_progress)
            case requests.Ralph():
                start = self._start(request.as_workflow())
                return await self._launch(start, request.background, on_progress)
            case requests.Resume():
                return await self._launch(self._resume(request), request.background, on_progress)
            case requests.Result():
                run = await self._engine.attach(request.run_id)
                if not request.wait and not (summary := await run.status()).settled:
                    raise invalid_argument(f'run {run.id} is {summary.status}; pass "wait": true')
                return await self._result(
                    run, request.offset, on_progress if request.wait else None
                )
            case requests.Cancel():
                run = await self._engine.attach(request.run_id)
                await run.cancel("by workflow_cancel")
                return replies.plain(replies.brief((await run.status()).to_json()))
            case requests.Status(run_id=str(run_id)):
                return await self._status(run_id)
            case _:
                return replies.plain({"runs": await self._latest_runs()})

    async def _launch(
        self, start: Coroutine[Any, Any, Run], background: bool, on_progress: OnProgress | None
    ) -> Reply:
        # Shielded, since a start that is cut short may leave a run that nobody knows of.
        starting = asyncio.create_task(start)
        try:
            run = await asyncio.shield(starting)
            if background:
                return replies.plain({"runId": run.id})
            return await self._result(run, 0, on_progress)
        except asyncio.CancelledError:
            if not self._has_let_go:
                await asyncio.shield(_cancel(starting))
            raise

    async def _start(self, request: requests.Workflow) -> Run:
        options = self._grant | self._options(request)
        options["meta"], script = request.meta, request.script or ""
        if request.name:
            catalog = self._catalog()
            if (path := catalog.workflows.get(request.name)) is None:
                known = ", ".join(catalog.workflows)
                raise invalid_argument(f"no saved workflow is {request.name!r}; use one of {known}")
            options["file"], script = path, catalog.read(path).text
        # Of a bare body's faults, `start` only warns, and no model would see that.
        if problems := await self._engine.check(script, **options):
            raise WorkflowError(problems[0].code, "\n".join(map(str, problems)))
        return await self._engine.start(script, **options)

    async def _resume(self, request: requests.Resume) -> Run:
        run_id = request.run_id
        granted = await resume_options(self._engine, run_id, self._grant)
        options = granted | self._options(request)
        return await self._engine.resume(run_id, request.script, force=request.force, **options)

    def _options(self, request: requests.Workflow | requests.Resume) -> StartOptions:
        return request.options() | StartOptions(parent=self._parent, detach=True)

    async def _result(self, run: Run, offset: int, on_progress: OnProgress | None) -> Reply:
        # The latest is kept, or every page would fetch and encode the whole result.
        if self._latest and self._latest[0]["runId"] == run.id:
            return replies.page(*self._latest, offset)
        if on_progress:
            await follow(run, on_progress)
        result = await run.result()
        has_losses = result.agents_failed or result.items_dropped
        report = await report_run(self._engine, run.id) if has_losses else None
        facts = replies.brief(result.to_json(), report)
        value = facts.pop("value")
        if result.stop_reason != "completed":
            return replies.unfinished(facts)
        self._latest = facts, replies.as_json(value)
        return replies.page(*self._latest, offset)

    async def _status(self, run_id: str) -> Reply:
        report = await report_run(self._engine, run_id)
        bulk = {"calls", "dropped", "by_phase", "by_model"}
        facts = report.model_dump(mode="json", exclude_none=True, exclude=bulk)
        facts["agentsEnded"] = sum(call.outcome is not None for call in report.calls)
        return replies.plain(replies.brief(facts, report))

    async def _latest_runs(self) -> list[Json]:
        found: list[Json] = []
        searched = 0
        async for run in self._engine.runs():
            if (await self._engine.store.runs.terms(run.run_id)).parent == self._parent:
                shown = run.model_dump(include={"run_id", "name", "status", "started_at"})
                found.append(replies.brief(shown))
            if (searched := searched + 1) == _RUNS_SEARCHED or len(found) == _RUNS_LISTED:
                break
        return found

    def _catalog(self) -> Catalog:
        return Catalog(self._engine.settings.limits)


def _parse(name: str, arguments: Mapping[str, object]) -> requests.Request:
    if name not in requests.REQUESTS:
        raise invalid_argument(f"no tool is {name!r}; use one of {', '.join(requests.REQUESTS)}")
    try:
        return requests.REQUESTS[name].model_validate(arguments)
    except ValidationError as error:
        raise invalid_argument(f"invalid call of {name}: {violations(error)}") from None


async def _cancel(starting: asyncio.Task[Run]) -> None:
    with suppress(WorkflowError):  # It was refused, so there is no run.
        await (await starting).cancel("its tool call was cancelled")
