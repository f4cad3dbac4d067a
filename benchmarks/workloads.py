"""The five timed workloads. Every child returns its prompt, and every answer is checked.

    python -m benchmarks.workloads [NAME...]

Redis has its append-only file on, task events are on, each call is one Celery task,
and the workers are other processes than this client.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.fleet import Fleet
from tests.support.lab import META

ROOT = Path(__file__).parent.parent
CHAIN = "let v = 'x'; for (let i = 0; i < args; i++) v = await agent(v); return v"
FAN_OUT = "return await parallel(Array.from({length: args}, (_, i) => () => agent(`p${i}`)))"


async def timed(engine, script, args, expected, provider="echo"):
    began = time.perf_counter()
    run = await engine.start(script, meta=META, args=args, subagent_provider=provider)
    result = await run.result()
    seconds = time.perf_counter() - began
    assert result.value == expected, result
    return seconds


def prompts(count):
    return [f"p{i}" for i in range(count)]


async def empty(engine):
    return await timed(engine, "return 1", None, 1)


async def chain(engine):
    return await timed(engine, CHAIN, 100, "x") / 100


async def fan_out(engine):
    return await timed(engine, FAN_OUT, 1000, prompts(1000))


async def sleepers(engine):
    return await timed(engine, FAN_OUT, 1000, prompts(1000), provider="sleeper")


async def runs(engine):
    began = time.perf_counter()
    await asyncio.gather(*(timed(engine, FAN_OUT, 10, prompts(10)) for _ in range(100)))
    return time.perf_counter() - began


WORKLOADS = {
    "empty": (empty, 200, lambda seconds: f"{seconds * 1000:.1f} ms"),
    "chain": (chain, 9, lambda seconds: f"{seconds * 1000:.2f} ms a call"),
    "fan-out": (fan_out, 9, lambda seconds: f"{1000 / seconds:,.0f} calls/s"),
    "sleepers": (sleepers, 5, lambda seconds: f"{seconds:.2f} s"),
    "runs": (runs, 5, lambda seconds: f"{seconds:.2f} s"),
}


def start_fleet(folder):
    fleet = Fleet(Path(folder), redis_options=["--appendfsync", "everysec"])
    command = [sys.executable, "-m", "benchmarks.worker"]
    for role in ("runs", "agents"):
        fleet.add_worker(role, command=command, PYTHONPATH=str(ROOT))
    return fleet


async def main(names):
    with tempfile.TemporaryDirectory() as folder, start_fleet(folder) as fleet:
        async with fleet.engine() as engine:
            for name in names:
                workload, repeats, describe = WORKLOADS[name]
                await workload(engine)  # warms the workers
                median = statistics.median([await workload(engine) for _ in range(repeats)])
                print(f"{name:10}{describe(median)}", flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or WORKLOADS))
