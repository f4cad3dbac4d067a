"""Each size that the engine is meant for, beside a tenth of it. Every answer is checked.

    python -m benchmarks.scale [NAME...]

The ratio is the cost of one unit at the full size over its cost at a tenth. `soak` takes ten
minutes, and runs only when it is named.
"""

import asyncio
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median

import psutil

from benchmarks.contenders.processes import memory_in_use, no_survivors
from benchmarks.contenders.wfe import start_fleet
from tests.support.lab import META
from tests.support.waiting import event_of, until

WIDE = "Array.from({length: args}, (_, i) => agent(`p${i}`))"
ALL = f"return (await Promise.all({WIDE})).filter((answer, i) => answer === `p${{i}}`).length"
FOR_EVER = "await new Promise(done => setTimeout(done, 1e9))"


@asynccontextmanager
async def running(roles=("runs", "agents"), **options):
    with tempfile.TemporaryDirectory() as folder, no_survivors():
        fleet = start_fleet(Path(folder), roles, **options)
        async with fleet.engine(max_total_agents=10**6, sync_timeout_ms=60_000) as engine:

            def start(script, args=None, provider="echo", **options):
                options |= {"meta": META, "subagent_provider": provider, "workspace": "none"}
                return engine.start(script, args=args, **options)

            await answered(start(ALL, 100), 100)  # warms the workers
            yield fleet, start


async def answered(starting, expected):
    """Seconds from the start of a run to its result."""
    began = time.perf_counter()
    result = await (await starting).result()
    assert result.value == expected, result
    return time.perf_counter() - began


def megabytes(*nodes):
    processes = [p for node in nodes for p in [psutil.Process(node.process.pid), *node.children()]]
    return memory_in_use(processes) / 1e6


def cpu_seconds(node):
    processes = [psutil.Process(node.process.pid), *node.children()]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


async def calls(size=100_000):
    async with running() as (fleet, start):
        cpu, memory = cpu_seconds(fleet.redis), fleet.redis.client.info()["used_memory"]
        seconds = await answered(start(ALL, size), size)
        cpu = (cpu_seconds(fleet.redis) - cpu) / size
        memory = (fleet.redis.client.info()["used_memory"] - memory) / size
    return seconds, f"{seconds:.1f} s; Redis {cpu * 1e6:.0f} µs and {memory:.0f} bytes a call"


async def replay(size=100_000):
    async with running(("runs", "runs", "agents")) as (fleet, start):
        script = f"await Promise.all({WIDE}); log(''); return await agent('x', {{pool: 'late'}})"
        run = await start(script, size)
        await event_of(run, "log")
        owner = fleet.owner_of(run)
        owner.freeze()
        fleet.add_worker("--role", "agents", "--pool", "late")
        began = time.perf_counter()
        owner.kill()
        assert (await run.result()).value == "x"
        seconds = time.perf_counter() - began
    return seconds, f"{seconds:.1f} s from the kill"


async def in_flight(size=10_000):
    async with running(slots=size) as (fleet, start):
        began = time.perf_counter()
        await event_of(await start(ALL, size, "waiter"), "agent-start", count=size)
        seconds = time.perf_counter() - began
        await asyncio.sleep(1)
        return (
            seconds,
            f"{seconds:.2f} s to start; the worker has {megabytes(fleet.workers[1]):.0f} MB",
        )


async def waiting_runs(size=1000):
    async with running() as (fleet, start):
        began = time.perf_counter()
        runs = await asyncio.gather(
            *(start("await agent('x'); log('');" + FOR_EVER) for _ in range(size))
        )
        await asyncio.gather(*(event_of(run, "log") for run in runs))
        seconds = time.perf_counter() - began
        return (
            seconds,
            f"{seconds:.2f} s to start; the worker has {megabytes(fleet.workers[0]):,.0f} MB",
        )


async def stored_runs(size=100_000):
    async with running() as (fleet, start):
        (cancelled := asyncio.Event()).set()
        for _ in range(size // 1000):
            await asyncio.gather(*(start("", signal=cancelled) for _ in range(1000)))
        times = []
        for words, count in [([], 50), (["--limit", 0], size + 1)]:
            began = time.perf_counter()
            assert len(fleet.lab.json("list", *words)) == count
            times.append(time.perf_counter() - began)
    return times[1], f"`wfe list` {times[0]:.2f} s; all of them {times[1]:.1f} s"


async def large_values(size=1_000_000):
    script = """const text = 'é and "x"\\n'.repeat(args / 11)
        const answers = await parallel(Array(100).fill(() => agent(text)))
        return answers.every(answer => answer === text)"""
    async with running() as (fleet, start):
        before = cpu_seconds(fleet.redis)
        seconds = await answered(start(script, size), True)
        cpu = cpu_seconds(fleet.redis) - before
    return seconds, f"{seconds * 10:.1f} ms a call; Redis {cpu * 10:.0f} ms"


async def idle():
    async with running(("all",)) as (fleet, _):
        await asyncio.sleep(3)
        before = cpu_seconds(fleet.workers[0])
        await asyncio.sleep(30)
        return f"{(cpu_seconds(fleet.workers[0]) - before) / 30:.2%} of a core"


async def sleeping_runs(size=10_000, roles=("all",)):
    """Runs on timers, started 500 at a time. New runs alternate between it and an empty fleet."""
    async with running(roles) as (fleet, start):
        began = time.perf_counter()
        for count in range(500, size + 1, 500):
            await asyncio.gather(*(start(FOR_EVER) for _ in range(500)))
            await until(lambda count=count: fleet.redis.client.zcard("wfe:wakes") >= count - 500)
        await until(lambda: fleet.redis.client.zcard("wfe:wakes") == size)
        seconds = time.perf_counter() - began
        await asyncio.sleep(3)  # for the last scripts' processes to end
        workers, redis = megabytes(*fleet.workers), megabytes(fleet.redis)
        data = fleet.redis.client.info()["used_memory"] / 1e6
        async with running(roles) as (_, start_on_empty):
            times = [
                await answered(starter(ALL, 1), 1) for starter in (start, start_on_empty) * 200
            ]
    full, empty = median(times[::2]), median(times[1::2])
    return (
        f"{size:,} are parked after {seconds:.0f} s, in {workers + redis:.0f} MB "
        f"(workers {workers:.0f}; Redis {redis:.0f}, with {data:.0f} allocated); "
        f"a new run takes {full * 1000:.1f} ms, {full / empty:.2f} times that on an empty fleet"
    )


async def sleeping_runs_on_two_workers():
    return await sleeping_runs(roles=("runs", "agents"))


async def soak(minutes=10):
    """Five runs of 100 calls at a time, each deleted when it ends."""
    async with running() as (fleet, start), fleet.engine() as engine:
        samples, count = [], 0

        async def one_run():
            run = await start(ALL, 100)
            assert (await run.result()).value == 100
            await engine.delete(run.id)

        for _ in range(minutes):
            deadline = time.monotonic() + 60
            while time.monotonic() < deadline:
                count += len(await asyncio.gather(*(one_run() for _ in range(5))))
            samples.append(f"{megabytes(*fleet.workers):.0f}")
    return f"{count * 100:,} calls; the workers' MB by minute: {', '.join(samples)}"


SCALED = [calls, replay, in_flight, waiting_runs, stored_runs, large_values]
UNSCALED = [idle, sleeping_runs, sleeping_runs_on_two_workers]


async def main(names):
    if scaled := [each for each in SCALED if each.__name__ in names]:
        print("| | Size | At a tenth | At that size | Ratio |\n|---|---|---|---|---|")
    for measure in scaled:
        [size] = measure.__defaults__
        (small_cost, small), (cost, large) = await measure(size // 10), await measure(size)
        ratio = cost / 10 / small_cost
        print(f"| {measure.__name__} | {size:,} | {small} | {large} | {ratio:.2f} |", flush=True)
    for measure in (each for each in (*UNSCALED, soak) if each.__name__ in names):
        print(f"{measure.__name__}: {await measure()}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or [each.__name__ for each in [*SCALED, *UNSCALED]]))
