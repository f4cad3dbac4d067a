"""Who is alive, and what waits for a worker that is not."""

from collections import Counter

from workflow_engine.client.engine import Engine
from workflow_engine.core.models import JsonModel
from workflow_engine.core.offers import Offer
from workflow_engine.core.queues import DEFAULT_POOL, queue_name, unserved


class QueueState(JsonModel):
    name: str
    slots: int
    open: int
    """Calls, or runs, that have not ended."""


class FleetReport(JsonModel):
    workers: list[Offer]
    queues: list[QueueState]


async def report_fleet(engine: Engine) -> FleetReport:
    fleet = engine.store.fleet
    workers = sorted(await fleet.offers(), key=lambda offer: offer.name)
    depths = await fleet.queue_depths()
    depths |= Counter(queue_name("runs", pool) for pool in await fleet.active_pools())
    slots = sum((Counter(offer.slots) for offer in workers), Counter[str]())
    queues = [
        QueueState(name=name, slots=slots[name], open=depths.get(name, 0))
        for name in sorted({*slots, *depths})
    ]
    return FleetReport(workers=workers, queues=queues)


async def holdups(engine: Engine, run_id: str) -> list[str]:
    """Why a run on a fleet cannot go on, for each of its queues that no live worker serves."""
    record = await engine.store.runs.record(run_id)
    if record.settled or record.pool != DEFAULT_POOL:
        return []
    states = {queue.name: queue for queue in (await report_fleet(engine)).queues}
    needed = [queue_name("runs", DEFAULT_POOL), *(record.agent_queues if record.open else ())]
    return [unserved(name) for name in needed if name in states and not states[name].slots]
