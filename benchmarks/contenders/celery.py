"""Stock Celery, with Redis as broker and backend: a group for a fan-out, a chain for a chain.

It keeps no ledger and runs no script, and its Redis writes nothing to disk.
"""

import asyncio
from contextlib import asynccontextmanager

from celery import chain, group

from benchmarks.contenders import PATIENCE, celery_worker, prompts
from benchmarks.contenders.celery_worker import app, echo, sleeper
from benchmarks.contenders.processes import python_node
from tests.support.nodes import RedisNode

PROGRAMS = {
    "empty": lambda size: echo.s(1),  # A task is the least that Celery can run.
    "chain": lambda size: chain(echo.s("x"), *(echo.s() for _ in range(size - 1))),
    "fan_out": lambda size: group(map(echo.s, prompts(size))),
    "sleepers": lambda size: group(map(sleeper.s, prompts(size))),
}


class StockCelery:
    async def run(self, program, size):
        result = PROGRAMS[program](size).delay()
        await asyncio.sleep(0)  # `get` blocks, so runs that start together are all sent first.
        return result.get(timeout=PATIENCE)


@asynccontextmanager
async def serve(folder):
    redis = RedisNode(folder / "redis", "--appendonly", "no").start()
    python_node(folder / "worker", celery_worker.__name__, redis.url).start()
    celery_worker.connect(redis.url)
    # Or after Ctrl-C, the results that were left would wait 20 s for Redis to come back.
    app.conf.result_backend_transport_options = {"retry_policy": {"max_retries": 0}}
    with app:
        yield StockCelery()
