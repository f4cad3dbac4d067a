"""Stock Celery, with Redis as broker and backend: a group for a fan-out, a chain for a chain.

It keeps no ledger and runs no script, and its Redis writes nothing to disk.
"""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

from celery import Celery, chain, group

from benchmarks.contenders import PATIENCE, celery_worker, prompts
from benchmarks.contenders.processes import python_node
from tests.support.nodes import RedisNode, redis_program

PROGRAMS = {
    "empty": lambda task, size: task("echo", [1]),  # A task is the least that Celery can run.
    "chain": lambda task, size: chain(
        task("echo", ["x"]), *(task("echo") for _ in range(size - 1))
    ),
    "fan_out": lambda task, size: group([task("echo", [prompt]) for prompt in prompts(size)]),
    "sleepers": lambda task, size: group([task("sleeper", [prompt]) for prompt in prompts(size)]),
}


@dataclass
class StockCelery:
    app: Celery

    async def run(self, program, size):
        result = PROGRAMS[program](self.app.signature, size).delay()
        await asyncio.sleep(0)  # `get` blocks, so runs that start together are all sent first.
        return result.get(timeout=PATIENCE)


async def install():
    return redis_program()


@asynccontextmanager
async def serve(folder):
    redis = RedisNode(folder / "redis", "--appendonly", "no").start()
    python_node(folder / "worker", celery_worker.__name__, redis.url).start()
    app = Celery(broker=redis.url, backend=redis.url)
    # Or after Ctrl-C, the results that were left would wait 20 s for Redis to come back.
    app.conf.result_backend_transport_options = {"retry_policy": {"max_retries": 0}}
    with app:
        yield StockCelery(app)
