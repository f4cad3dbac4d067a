"""Answers a model's tool calls with the engine."""

import asyncio
import hashlib
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Unpack, cast

from pydantic import ValidationError

from workflow_engine.api import Engine, Run
from workflow_engine.client.catalog import Catalog
from workflow_engine.client.reports import report_run
from workflow_engine.client.run_defaults import default_config, resume_options
from workflow_engine.client.run_reader import RunReaders
from workflow_engine.core.errors import (
    RunNotFoundError,
    StoreUnavailableError,
    WorkflowError,
    invalid_argument,
)
from workflow_engine.core.models import violations
from workflow_engine.core.options import RunDefaults, StartOptions, check_options
from workflow_engine.core.results import RunSummary
from workflow_engine.mcp import replies, requests
from workflow_engine.mcp.definitions import Definition, define, describe_config
from workflow_engine.mcp.progress import OnProgress, follow
from workflow_engine.mcp.replies import Json, Reply

_RUNS_SEARCHED = 200
_RUNS_LISTED = 20
_MAX_WAIT_SECONDS = 45  # Many MCP hosts give up on a call after 60.
_STATUS_SECONDS = 3
_POLL_SECONDS = 0.5

logger = logging.getLogger(__name__)


class WorkflowTools:
    """`workflow` and its companions, on an open engine.

    Runs are detached, so only a cancel stops one: they outlive the engine and its process.
    A call that has waited for `max_wait` seconds returns its run's id, and the run goes on.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        max_wait: float | None = _MAX_WAIT_SECONDS,
        **defaults: Unpack[RunDefaults],
    ) -> None:
        if max_wait is not None and not max_wait > 0:
            raise invalid_argument(f"the longest wait must be above 0 seconds, not {max_wait}")
        self._max_wait = max_wait
        self._engine = engine
        self._defaults = cast(StartOptions, defaults)
        check_options(self._defaults)
        # By this, a later conversation in the same folder finds these runs.
        self._parent = f"tool-{hashlib.sha256(bytes(Path.cwd())).hexdigest()[:12]}"
        self._has_let_go = False
        self._readers = RunReaders()
        self._latest: tuple[Json, str] | None = None
        self._slow_starts: set[asyncio.Task[Run]] = set()
        self._late_refusal: Json = {}

    async def definitions(self) -> list[Definition]:
        try:
            setting = describe_config(await default_config(self._engine, self._defaults))
        except WorkflowError as error:
            # Whatever the cause, it is shown, and it may pass, as uncommitted work does.
            setting = f"When this was written, runs here were refused: {error}."
        return define(setting, self._catalog())

    async def call(
        self, name: str, arguments: Mapping[str, object], on_progress: OnProgress | None = None
    ) -> Reply:
        """Runs a tool, and returns even a refusal as a reply. A cancel stops the run it started."""
        try:
            return await self._answer_in_time(_parse(name, arguments), on_progress)
        except WorkflowError as error:
            return replies.refusal(error)

    def let_go(self) -> None:
        """From now on, a call that is cancelled leaves its run going."""
        self._has_let_go = True

    async def _answer_in_time(
        self, request: requests.ToolInput, on_progress: OnProgress | None
    ) -> Reply:
        starting = self._begin(request)
        try:
            async with asyncio.timeout(self._max_wait) as deadline:
                if starting:
                    return await self._await_run(request, starting, on_progress)
                return await self._answer(request, on_progress)
        except TimeoutError:
            if not deadline.expired():
                raise
        except asyncio.CancelledError:
            if starting and not self._has_let_go:
                await asyncio.shield(_cancel(starting))
            elif starting:
                self._keep(starting)
            raise
        return await self._out_of_time(request, starting)

    def _begin(self, request: requests.ToolInput) -> asyncio.Task[Run] | None:
        """Begins to start the request's run, if it asks for one."""
        match request:
            case requests.WorkflowInput():
                return asyncio.create_task(self._start(request))
            case requests.RalphInput():
                return asyncio.create_task(self._start(request.as_workflow()))
            case requests.ResumeInput():
                return asyncio.create_task(self._resume(request))
        return None

    async def _await_run(
        self,
        request: requests.ToolInput,
        starting: asyncio.Task[Run],
        on_progress: OnProgress | None,
    ) -> Reply:
        # Shielded, since a start that is cut short may leave a run that nobody knows of.
        run = await asyncio.shield(starting)
        if isinstance(request, requests.StartInput) or (
            isinstance(request, requests.RalphInput | requests.ResumeInput) and request.background
        ):
            return replies.plain({"runId": run.id})
        return await self._result(run, 0, on_progress)

    async def _out_of_time(
        self, request: requests.ToolInput, starting: asyncio.Task[Run] | None
    ) -> Reply:
        if starting and not starting.done():
            self._keep(starting)
            return replies.still_starting()
        if starting:
            return await self._still_going(starting.result().id)
        if isinstance(request, requests.ResultInput):
            return await self._still_going(request.run_id)
        return replies.no_answer()

    async def _still_going(self, run_id: str) -> Reply:
        try:
            async with asyncio.timeout(_STATUS_SECONDS):
                summary = await (await self._engine.attach(run_id)).status()
        except TimeoutError, StoreUnavailableError:
            return replies.no_answer(run_id)
        return replies.still_going(replies.brief(summary.to_json()))

    def _keep(self, starting: asyncio.Task[Run]) -> None:
        """Lets a start outlive its call, and keeps any refusal for workflow_status."""

        def finish(_: object) -> None:
            self._slow_starts.discard(starting)
            if not starting.cancelled() and (error := starting.exception()):
                self._late_refusal = replies.brief({"error": str(error)})

        self._late_refusal = {}
        self._slow_starts.add(starting)
        starting.add_done_callback(finish)

    async def _answer(self, request: requests.ToolInput, on_progress: OnProgress | None) -> Reply:
        match request:
            case requests.ResultInput():
                run = await self._engine.attach(request.run_id)
                if not request.wait and not (summary := await run.status()).settled:
                    raise invalid_argument(f'run {run.id} is {summary.status}; pass "wait": true')
                return await self._result(
                    run, request.offset, on_progress if request.wait else None
                )
            case requests.CancelInput():
                run = await self._engine.attach(request.run_id)
                await run.cancel("by workflow_cancel")
                return replies.plain(replies.brief((await run.status()).to_json()))
            case requests.PauseInput():
                run = await self._engine.attach(request.run_id)
                await run.pause()
                return replies.plain(replies.brief((await run.status()).to_json()))
            case requests.StatusInput(run_id=str(run_id)):
                return await self._status(run_id)
            case _:
                # Read first, so that a run which starts meanwhile is not missing from both.
                slow = {"starting": len(self._slow_starts), "refused": self._late_refusal}
                shown = {name: value for name, value in slow.items() if value}
                return replies.plain({"runs": await self._latest_runs(), **shown})

    async def _start(self, request: requests.WorkflowInput) -> Run:
        options = self._defaults | self._options(request)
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

    async def _resume(self, request: requests.ResumeInput) -> Run:
        run_id = request.run_id
        granted = await resume_options(
            self._engine, run_id, self._defaults, has_script=request.script is not None
        )
        options = granted | self._options(request)
        return await self._engine.resume(run_id, request.script, force=request.force, **options)

    def _options(self, request: requests.WorkflowInput | requests.ResumeInput) -> StartOptions:
        return request.options() | StartOptions(parent=self._parent, detach=True)

    async def _result(self, run: Run, offset: int, on_progress: OnProgress | None) -> Reply:
        # The latest is kept, or every page would fetch and encode the whole result.
        if self._latest and self._latest[0]["runId"] == run.id:
            return replies.page(*self._latest, offset)
        if stuck := await _wait(run, on_progress):
            return replies.needs_a_person(replies.brief(stuck.to_json()))
        result = await run.result()
        has_losses = result.agents_failed or result.commands_failed or result.items_dropped
        report = await report_run(self._engine, run.id, self._readers) if has_losses else None
        facts = replies.brief(result.to_json(), report)
        value = facts.pop("value")
        if result.stop_reason != "completed":
            return replies.unfinished(facts)
        self._latest = facts, replies.as_json(value)
        return replies.page(*self._latest, offset)

    async def _status(self, run_id: str) -> Reply:
        report = await report_run(self._engine, run_id, self._readers)
        bulk = {"calls", "pending", "phases", "description", "dropped", "by_phase", "by_model"}
        facts = report.model_dump(mode="json", exclude_none=True, exclude=bulk)
        facts["agentsEnded"] = report.counts.done
        return replies.plain(replies.brief(facts, report))

    async def _latest_runs(self) -> list[Json]:
        found: list[Json] = []
        searched = 0
        async for run in self._engine.runs():
            if await self._was_started_here(run.run_id):
                shown = run.model_dump(include={"run_id", "name", "status", "started_at", "counts"})
                found.append(replies.brief(shown))
            if (searched := searched + 1) == _RUNS_SEARCHED or len(found) == _RUNS_LISTED:
                break
        return found

    async def _was_started_here(self, run_id: str) -> bool:
        with suppress(RunNotFoundError):  # It was pruned after it was listed.
            return (await self._engine.store.runs.config(run_id)).parent == self._parent
        return False

    def _catalog(self) -> Catalog:
        return Catalog(self._engine.settings.limits)


async def _wait(run: Run, on_progress: OnProgress | None) -> RunSummary | None:
    """Waits for the run's end, or returns how it stands once only a person can move it."""
    ending = asyncio.create_task(follow(run, on_progress) if on_progress else run.result())
    try:
        while not (await asyncio.wait([ending], timeout=_POLL_SECONDS))[0]:
            if (summary := await run.status()).status in ("waiting", "paused"):
                return summary
        ending.result()
        return None
    finally:
        ending.cancel()


def _parse(name: str, arguments: Mapping[str, object]) -> requests.ToolInput:
    if name not in requests.REQUESTS:
        raise invalid_argument(f"no tool is {name!r}; use one of {', '.join(requests.REQUESTS)}")
    try:
        return requests.REQUESTS[name].model_validate(arguments)
    except ValidationError as error:
        raise invalid_argument(f"invalid call of {name}: {violations(error)}") from None


async def _cancel(starting: asyncio.Task[Run]) -> None:
    try:
        await (await starting).cancel("its tool call was cancelled")
    except StoreUnavailableError as error:
        # Raising this would hide the cancel from the caller's task.
        logger.warning("a cancelled tool call may have left its run going: %s", error)
    except WorkflowError:
        pass  # The start was refused or the run is gone, so there is nothing to cancel.
