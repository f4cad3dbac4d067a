"""The API. Each route is one call of the client, and its docstring goes into the spec."""

import json
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Path, Query, Response

from workflow_engine.api import Run, RunResult
from workflow_engine.client.diffs import Diff, read_diff
from workflow_engine.client.filters import RunFilter, find_runs
from workflow_engine.client.reports import RunReport, overview_of, report_call, report_run
from workflow_engine.core.errors import StoreUnavailableError, WorkflowError
from workflow_engine.core.options import StartOptions
from workflow_engine.core.repositories import Child
from workflow_engine.core.results import RunSummary
from workflow_engine.core.schedules import ScheduleSummary
from workflow_engine.web.bodies import (
    AnswerBody,
    AnsweredCall,
    CancelBody,
    Links,
    Resumability,
    ResumeBody,
    RunPage,
    RunProgress,
    StartBody,
)
from workflow_engine.web.outages import RepeatableRoute, check_redis
from workflow_engine.web.replies import JsonReply
from workflow_engine.web.resuming import go_on_if_paused, options_to_resume
from workflow_engine.web.site import ThisSite
from workflow_engine.web.streams import BEFORE_THE_FIRST, ID_PATTERN, stream_events

# The pattern is for the spec alone: the client checks ids, and finds no run for a bad one.
RunId = Annotated[
    str,
    Path(
        alias="runId",
        description="A run's id, or as much of its start as no other has.",
        json_schema_extra={"pattern": "^[0-9a-f]{1,16}$"},
    ),
]
ScheduleName = Annotated[str, Path(json_schema_extra={"pattern": "^[A-Za-z0-9_-]{1,64}$"})]
Seq = Annotated[int, Path(ge=1, lt=2**31)]
Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=256,
        description="A second request with this key gives the first one's run.",
    ),
]


async def _run_filter(
    name: Annotated[str | None, Query(description="Part of the workflow's name.")] = None,
    status: Annotated[str | None, Query(description="Statuses, or `failed`, by commas.")] = None,
    since: Annotated[str | None, Query(description="An age such as 2d, or an ISO time.")] = None,
    parent: Annotated[str | None, Query(description="A run's id, or schedule:NAME.")] = None,
    search: Annotated[str | None, Query(description="Part of a name, id, parent or error.")] = None,
) -> RunFilter:
    return RunFilter(name=name, status=status, since=since, parent=parent, search=search)


router = APIRouter(route_class=RepeatableRoute)

# A 503 invites a repeat, which would start a second run. So these give one only before they begin.
starts = APIRouter(dependencies=[Depends(check_redis)])


@starts.post("/runs", status_code=HTTPStatus.CREATED, response_model=RunSummary)
async def start_run(site: ThisSite, body: StartBody, key: Key = None) -> JsonReply:
    """Starts a run, with the rights, workspace, provider, model and caps of the server."""
    options = site.defaults | body.options(site.defaults) | StartOptions(key=key)
    return await _created(await site.engine.start(body.script, **options))


@starts.post("/runs/{runId}/resume", status_code=HTTPStatus.CREATED, response_model=RunSummary)
async def resume_run(
    site: ThisSite, run_id: RunId, body: ResumeBody | None = None, key: Key = None
) -> JsonReply:
    """Starts a run that reuses this one's results. 403 if this had more than the server grants.

    A paused run goes on under its own id instead.
    """
    body = body or ResumeBody()
    if paused_id := await go_on_if_paused(site, run_id, body):
        return await _created(await site.engine.attach(paused_id))
    options = await options_to_resume(site, run_id, body) | StartOptions(key=key)
    return await _created(
        await site.engine.resume(run_id, body.script, force=body.force, **options)
    )


@router.get("/runs/{runId}/resume", response_model=Resumability)
async def check_resume(site: ThisSite, run_id: RunId) -> JsonReply:
    """Whether the server's flags let it resume this run as it is."""
    await site.engine.attach(run_id)
    try:
        await options_to_resume(site, run_id, ResumeBody())
    except StoreUnavailableError:
        raise
    except WorkflowError as error:
        return JsonReply(Resumability(refusal=error.message).to_json())
    return JsonReply({})


@router.get("/runs", response_model=RunPage)
async def list_runs(
    site: ThisSite,
    wanted: Annotated[RunFilter, Depends(_run_filter)],
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    before: Annotated[str | None, Query(description="Only runs older than this one.")] = None,
) -> JsonReply:
    """Newest first."""
    if before is not None:
        await site.engine.attach(before)  # An unknown id would lead back to the first page.
    page = RunPage(runs=[])
    async for run in find_runs(site.engine, wanted, before):
        if len(page.runs) == limit:
            page.next = page.runs[-1].run_id
            break
        page.runs.append(run)
    return JsonReply(page.to_json())


@router.get("/runs/{runId}", response_model=RunReport)
async def show_run(site: ThisSite, run_id: RunId) -> JsonReply:
    """A run with every call that has started, and subtotals by phase and by model."""
    return JsonReply((await report_run(site.engine, run_id, site.readers)).to_json())


@router.get("/runs/{runId}/status", response_model=RunSummary)
async def show_status(site: ThisSite, run_id: RunId) -> JsonReply:
    """A run's status and totals. Cheap enough to poll."""
    run = await site.engine.attach(run_id)
    return JsonReply((await run.status()).to_json())


@router.get("/runs/{runId}/children", response_model=list[Child])
async def show_children(site: ThisSite, run_id: RunId) -> JsonReply:
    """Each of a run's repositories with the run there. Empty unless it has a list of them."""
    run = await site.engine.attach(run_id)
    return JsonReply([child.to_json() for child in await run.children()])


@router.get("/runs/{runId}/progress", response_model=RunProgress)
async def show_progress(
    site: ThisSite,
    run_id: RunId,
    after: Annotated[str, Query(pattern=r"^([0-9a-f]+-[0-9]{1,15}:[0-9]{1,15})?$")] = "",
) -> JsonReply:
    """What the run's page shows: its totals, and the calls and log lines that are new."""
    reader = await site.readers.read(site.engine.store.runs, run_id)
    progress, (cursor, _, lines_seen) = reader.progress, after.partition(":")
    changed = reader.changed_since(cursor)
    new_lines = progress.log_count - (0 if changed is None else int(lines_seen))
    reply = RunProgress(
        run=overview_of(reader),
        cursor=f"{reader.cursor}:{progress.log_count}",
        is_whole=changed is None,
        calls=list(progress.calls.values()) if changed is None else changed,
        log=list(progress.logs)[-new_lines:] if new_lines > 0 else [],
        log_count=progress.log_count,
    )
    return JsonReply(reply.to_json())


@router.get("/runs/{runId}/calls/{seq}", response_model=AnsweredCall)
async def show_call(site: ThisSite, run_id: RunId, seq: Seq) -> JsonReply:
    """A call's prompt, transcript, answer and failure cause."""
    report = await report_call(site.engine, run_id, seq, site.readers)
    return JsonReply(report.to_json() | {"answer": json.loads(report.answer or "null")})


@router.get("/runs/{runId}/diff", response_model=Diff)
async def show_diff(
    site: ThisSite,
    run_id: RunId,
    seq: Annotated[int | None, Query(description="Only this call's edits.")] = None,
) -> JsonReply:
    """What a run has changed in its git workspace so far."""
    reader = await site.readers.read(site.engine.store.runs, run_id)
    return JsonReply((await read_diff(site.engine, reader, seq)).to_json())


@router.get("/runs/{runId}/result", response_model=RunResult)
async def show_result(site: ThisSite, run_id: RunId) -> JsonReply:
    """The result of a run that has ended. Until then, 409."""
    run = await site.engine.attach(run_id)
    if not (summary := await run.status()).settled:
        message = f"run {run_id} is still {summary.status}; follow its events to wait for the end"
        raise HTTPException(HTTPStatus.CONFLICT, message)
    return JsonReply((await run.result()).to_json())


@router.get(
    "/runs/{runId}/events",
    response_class=Response,
    responses={
        200: {"content": {"text/event-stream": {}}},
        204: {"description": "The run has ended, and there is nothing after Last-Event-ID."},
    },
)
async def follow_events(
    site: ThisSite,
    run_id: RunId,
    last_id: Annotated[str, Header(alias="Last-Event-ID", pattern=ID_PATTERN)] = BEFORE_THE_FIRST,
) -> Response:
    """Server-sent events up to `workflow/end`. Each one's data is an event as JSON.

    If Redis has lost events that were sent, the stream begins again with `workflow/start`.
    """
    runs = site.engine.store.runs
    return await stream_events(runs, await runs.resolve(run_id), last_id)


@router.post("/runs/{runId}/cancel", response_model=RunSummary)
async def cancel_run(site: ThisSite, run_id: RunId, body: CancelBody | None = None) -> JsonReply:
    """Cancels a run on every machine. One that has an outcome keeps it."""
    run = await site.engine.attach(run_id)
    await run.cancel((body or CancelBody()).reason)
    return JsonReply((await run.status()).to_json())


@router.post("/runs/{runId}/pause", response_model=RunSummary)
async def pause_run(site: ThisSite, run_id: RunId) -> JsonReply:
    """Stops a run's calls at their next turn, until it is resumed. 400 if it has an outcome."""
    run = await site.engine.attach(run_id)
    await run.pause()
    return JsonReply((await run.status()).to_json())


@router.post("/runs/{runId}/questions/{seq}/answer", response_model=RunSummary)
async def answer_question(site: ThisSite, run_id: RunId, seq: Seq, body: AnswerBody) -> JsonReply:
    """Answers an `ask()`. 400 if the answer does not fit, or the question is closed."""
    run = await site.engine.attach(run_id)
    await run.answer(seq, body.value)
    return JsonReply((await run.status()).to_json())


@router.get("/schedules", response_model=list[ScheduleSummary])
async def list_schedules(site: ThisSite) -> JsonReply:
    """By name, each with its next times and its latest fires."""
    return JsonReply([schedule.to_json() for schedule in await site.engine.schedules.list()])


@router.get("/schedules/{name}", response_model=ScheduleSummary)
async def show_schedule(site: ThisSite, name: ScheduleName) -> JsonReply:
    """A schedule, with its next times and its latest fires."""
    return JsonReply((await site.engine.schedules.get(name)).to_json())


@router.get("/links", response_model=Links)
async def show_links(site: ThisSite) -> JsonReply:
    """Where the pages link to."""
    return JsonReply(Links(flower_url=site.flower_url).to_json())


async def _created(run: Run) -> JsonReply:
    summary = await run.status()
    return JsonReply(summary.to_json(), HTTPStatus.CREATED, {"Location": f"/api/runs/{run.id}"})
