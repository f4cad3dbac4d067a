"""/healthz and /metrics. Neither reads a run, so they cost the same however many are stored."""

import asyncio

from fastapi import APIRouter, Security
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from workflow_engine.core.queues import queue_name
from workflow_engine.web.guard import BEARER
from workflow_engine.web.outages import RepeatableRoute, check_redis
from workflow_engine.web.site import ThisSite

router = APIRouter(default_response_class=PlainTextResponse, route_class=RepeatableRoute)


@router.get("/healthz")
async def check_health(site: ThisSite) -> str:
    """200 while Redis answers, and otherwise 503. Needs no token."""
    await check_redis(site)
    return "ok\n"


@router.get("/metrics", dependencies=[Security(BEARER)])
async def show_metrics(site: ThisSite) -> PlainTextResponse:
    """The workers and the queues, for Prometheus."""
    fleet = site.engine.store.fleet
    workers, depths = await asyncio.gather(fleet.workers(), fleet.queue_depths())
    registry = CollectorRegistry()
    Gauge("wfe_workers", "Live workers.", registry=registry).set(len(workers))
    slots = Gauge("wfe_slots", "Jobs that live workers can hold.", ["queue"], registry=registry)
    calls = Gauge("wfe_open_calls", "Waiting, queued or running.", ["queue"], registry=registry)
    for info in workers:
        for queue, count in info.slots.items():
            slots.labels(queue).inc(count)
    idle = {queue_name("agents", info.pool): 0 for info in workers}
    for queue, depth in (idle | depths).items():
        calls.labels(queue).set(depth)
    return PlainTextResponse(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
