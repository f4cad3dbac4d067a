"""The API. Each route is one call of the client, and its docstring goes into the spec."""

import json
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Path, Query, Response

from workflow_engine.api import Run, RunResult
from workflow_engine.client.reports import RunReport, report_call, report_run
from workflow_engine.client.run_defaults import resume_options
from workflow_engine.core.options import StartOptions
from workflow_engine.core.results import RunSummary
from workflow_engine.core.schedules import ScheduleSummary
from workflow_engine.web.bodies import (
    AnsweredCall,
    CancelBody,
    Links,
    ResumeBody,
    RunPage,
    StartBody,
)
from workflow_engine.web.outages import RepeatableRoute, check_redis
from workflow_engine.web.replies import JsonReply
from workflow_engine.web.site import ThisSite
from workflow_engine.web.streams import BEFORE_THE_FIRST, ID_PATTERN, stream_events

# The pattern is for the spec alone: the client checks ids, and finds no run for a bad one.
RunId = Annotated[str, Path(alias="runId", json_schema_extra={"pattern": "^[0-9a-f]{16}$"})]
Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=256,
        description="A second request with this key gives the first one's run.",
    ),
]

router = APIRouter(route_class=RepeatableRoute)

# A 503 invites a repeat, which would start a second run. So these give one only before they begin.
starts = APIRouter(dependencies=[Depends(check_redis)])


@starts.post("/runs", status_code=HTTPStatus.CREATED, response_model=RunSummary)
async def start_run(site: ThisSite, body: StartBody, key: Key = None) -> JsonReply:
    """Starts a run, with the rights, workspace, provider, model and caps of the server."""
    options = site.defaults | body.options() | StartOptions(key=key)
    return await _created(await site.engine.start(body.script, **options))


@starts.post("/runs/{runId}/resume", status_code=HTTPStatus.CREATED, response_model=RunSummary)
async def resume_run(
    site: ThisSite, run_id: RunId, body: ResumeBody | None = None, key: Key = None
) -> JsonReply:
    """Starts a run that reuses this one's results. 403 if this had more than the server grants."""
    body = body or ResumeBody()
    granted = await resume_options(
        site.engine, run_id, site.defaults, has_script=body.script is not None
    )
    options = granted | body.options() | StartOptions(key=key)
    return await _created(
        await site.engine.resume(run_id, body.script, force=body.force, **options)
    )


@router.get("/runs", response_model=RunPage)
async def list_runs(
    site: ThisSite,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    before: Annotated[str | None, Query(description="Only runs older than this one.")] = None,
) -> JsonReply:
    """Newest first."""
    if before is not None:
        await site.engine.attach(before)  # An unknown id would lead back to the first page.
    page = RunPage(runs=[])
    async for run in site.engine.runs(before):
        if len(page.runs) == limit:
            page.next = page.runs[-1].run_id
            break
        page.runs.append(run)
    return JsonReply(page.to_json())


@router.get("/runs/{runId}", response_model=RunReport)
async def show_run(site: ThisSite, run_id: RunId) -> JsonReply:
    """A run with every call that has started, and subtotals by phase and by model."""
    return JsonReply((await report_run(site.engine, run_id)).to_json())


@router.get("/runs/{runId}/status", response_model=RunSummary)
async def show_status(site: ThisSite, run_id: RunId) -> JsonReply:
    """A run's status and totals. Cheap enough to poll."""
    run = await site.engine.attach(run_id)
    return JsonReply((await run.status()).to_json())


@router.get("/runs/{runId}/calls/{seq}", response_model=AnsweredCall)
async def show_call(
    site: ThisSite, run_id: RunId, seq: Annotated[int, Path(ge=1, lt=2**31)]
) -> JsonReply:
    """A call's prompt, transcript, answer and failure cause."""
    report = await report_call(site.engine, run_id, seq)
    return JsonReply(report.to_json() | {"answer": json.loads(report.answer or "null")})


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
    return await stream_events(site.engine.store.runs, run_id, last_id)


@router.post("/runs/{runId}/cancel", response_model=RunSummary)
async def cancel_run(site: ThisSite, run_id: RunId, body: CancelBody | None = None) -> JsonReply:
    """Cancels a run on every machine. One that has an outcome keeps it."""
    run = await site.engine.attach(run_id)
    await run.cancel((body or CancelBody()).reason)
    return JsonReply((await run.status()).to_json())


@router.get("/schedules", response_model=list[ScheduleSummary])
async def list_schedules(site: ThisSite) -> JsonReply:
    """By name, each with its next times and its latest fires."""
    return JsonReply([schedule.to_json() for schedule in await site.engine.schedules.list()])


@router.get("/links", response_model=Links)
async def show_links(site: ThisSite) -> JsonReply:
    """Where the pages link to."""
    return JsonReply(Links(flower_url=site.flower_url).to_json())


async def _created(run: Run) -> JsonReply:
    summary = await run.status()
    return JsonReply(summary.to_json(), HTTPStatus.CREATED, {"Location": f"/api/runs/{run.id}"})
