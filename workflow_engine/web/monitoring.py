"""/healthz and /metrics. Neither reads a run that has ended, so stored runs cost them nothing."""

import asyncio

from fastapi import APIRouter, Security
from fastapi.responses import PlainTextResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    disable_created_metrics,
    generate_latest,
)

from workflow_engine.core.queues import queue_name
from workflow_engine.store.records import RunRecord
from workflow_engine.web.guard import BEARER
from workflow_engine.web.outages import RepeatableRoute, check_redis
from workflow_engine.web.site import ThisSite

_COUNTERS = {
    "wfe_calls": ("Calls that were made and have ended.", ("completed", "failed", "cancelled")),
    "wfe_call_failures": ("Those of them that failed.", ("failed",)),
    "wfe_cache_hits": ("Calls that an earlier run's result answered.", ("reused",)),
    "wfe_cost_usd": ("US dollars spent, where the price is known.", ("costUsd",)),
}
_TOKENS = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cache_read": "cacheReadTokens",
    "cache_write": "cacheWriteTokens",
}

router = APIRouter(default_response_class=PlainTextResponse, route_class=RepeatableRoute)


@router.get("/healthz")
async def check_health(site: ThisSite) -> str:
    """200 while Redis answers, and otherwise 503. Needs no token."""
    await check_redis(site)
    return "ok\n"


@router.get("/metrics", dependencies=[Security(BEARER)])
async def show_metrics(site: ThisSite) -> PlainTextResponse:
    """The workers, the queues, the holdups and what the fleet has done, for Prometheus."""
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
    _add_counters(registry, await fleet.totals())
    runs = site.engine.store.runs
    _add_holdups(registry, await runs.unsettled(), await runs.now())
    return PlainTextResponse(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _add_counters(registry: CollectorRegistry, totals: dict[str, float]) -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]  # They would be the scrape's time.
    for name, (meaning, parts) in _COUNTERS.items():
        Counter(name, meaning, registry=registry).inc(sum(totals.get(part, 0) for part in parts))
    tokens = Counter("wfe_tokens", "Tokens paid for.", ["kind"], registry=registry)
    for kind, unit in _TOKENS.items():
        tokens.labels(kind).inc(totals.get(unit, 0))


def _add_holdups(registry: CollectorRegistry, runs: list[RunRecord], now: int) -> None:
    ages = dict.fromkeys(("workers", "calls", "person", "timer"), 0.0)
    for run in runs:
        if cause := _cause_of_holdup(run):
            ages[cause] = max(ages[cause], (now - (run.moved_at or run.started_at)) / 1000)
    meaning = "How long ago the longest held-up run last moved."
    gauge = Gauge("wfe_oldest_holdup_seconds", meaning, ["cause"], registry=registry)
    for cause, age in ages.items():
        gauge.labels(cause).set(age)


def _cause_of_holdup(run: RunRecord) -> str | None:
    if run.status in ("waiting", "paused"):
        return "person"
    if run.unserved or run.is_abandoned:
        return "workers"
    return run.holdup and ("calls" if run.open else "timer")
