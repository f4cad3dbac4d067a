"""What is measured, and how often. Each trial checks its answers, and a lower figure is better."""

import asyncio
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from threading import Event

from benchmarks.contenders import PATIENCE, STAMP_SECONDS, prompts
from benchmarks.contenders.agents import TURNS, record, tasks
from benchmarks.contenders.processes import memory_in_use
from tests.support.waiting import until


async def timed(contender, program, size, expected):
    began = time.perf_counter()
    answer = await contender.run(program, size)
    seconds = time.perf_counter() - began
    assert answer == expected, f"{program} gave a wrong answer: {answer}"
    return seconds


async def empty(contender):
    return await timed(contender, "empty", 0, 1)


async def chain(contender):
    return await timed(contender, "chain", 100, "x") / 100


async def fan_out(contender):
    return await timed(contender, "fan_out", 1000, prompts(1000)) / 1000


async def sleepers(contender):
    seconds = await timed(contender, "sleepers", 1000, prompts(1000))
    assert seconds >= 1, "the sleepers did not sleep"
    return seconds


async def runs(contender):
    began = time.perf_counter()
    await asyncio.gather(*(timed(contender, "fan_out", 10, prompts(10)) for _ in range(100)))
    return time.perf_counter() - began


async def memory(contender):
    """The peak during `runs`. Sampling takes CPU, so this pass is not timed."""
    done = Event()

    def watch():
        peak = memory_in_use()
        while not done.wait(0.02):
            peak = max(peak, memory_in_use())
        return peak

    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(watch)
        try:
            await runs(contender)
        finally:
            done.set()
    return watching.result()


async def recovery(contender):
    """From kill -9 of the worker that drives a chain to the end of the first call asked for since.

    That is the second call to end, because the first may have been under way at the kill.
    """
    calls = 60
    running = asyncio.create_task(contender.run("stamps", calls))
    # At a random moment, so that the kill keeps step with nobody's heartbeat.
    await asyncio.sleep(random.uniform(0.2, 0.8) * calls * STAMP_SECONDS)
    owner = await until(contender.owner, "a worker to take the run")
    killed_at = time.time()
    owner.kill()
    dead_at = time.time()
    stamps = await running
    assert len(stamps) == calls and stamps == sorted(set(stamps)), stamps
    owner.start()
    return [stamp for stamp in stamps if stamp > dead_at][1] - killed_at


async def agents(contender, count=200, turns=TURNS):
    model = contender.model
    before = model.stats()["models"].get("mock", 0)
    seconds = await timed(contender, "agents", tasks(count, turns), prompts(count))
    assert model.stats()["models"]["mock"] - before >= count * (turns + 1), "turns were skipped"
    results = [
        m["content"] for m in model.last_request()["body"]["messages"] if m["role"] == "tool"
    ]
    assert results == [record(number) for number in range(turns)], results
    return seconds


@dataclass(frozen=True)
class Workload:
    name: str
    """What chooses it on the command line."""
    title: str
    trial: Callable
    describe: Callable
    seconds: float
    """In each round, trials are repeated until this much time has passed."""
    warm_up: Callable | None = None
    setup: str = "serve"
    is_first_round_only: bool = False

    async def sample(self, contender):
        async with asyncio.timeout(PATIENCE):
            if self.warm_up:
                await self.warm_up(contender)
            deadline = time.monotonic() + self.seconds
            figures = [await self.trial(contender)]
            while time.monotonic() < deadline:
                figures.append(await self.trial(contender))
        return figures


def in_seconds(seconds):
    return f"{seconds:.2f} s"


def in_milliseconds(seconds):
    return f"{seconds * 1000:.2f} ms"


def as_rate(seconds):
    return f"{1 / seconds:,.0f} calls/s"


def in_megabytes(size):
    return f"{size / 1e6:,.0f} MB"


WORKLOADS = [
    EMPTY := Workload("empty", "empty", empty, in_milliseconds, 1, chain),
    CHAIN := Workload("chain", "chain, per call", chain, in_milliseconds, 1.5, empty),
    FAN_OUT := Workload("fan-out", "fan-out", fan_out, as_rate, 1.5, fan_out),
    SLEEPERS := Workload("sleepers", "sleepers", sleepers, in_seconds, 0),
    RUNS := Workload("runs", "runs", runs, in_seconds, 2, runs),
    MEMORY := Workload(
        "runs", "runs, peak memory", memory, in_megabytes, 0, is_first_round_only=True
    ),
    RECOVERY := Workload("recovery", "recovery", recovery, in_seconds, 4, setup="serve_pair"),
    AGENTS := Workload(
        "agents",
        "agents",
        agents,
        in_seconds,
        0,
        warm_up=partial(agents, count=20, turns=2),
        setup="serve_agents",
        is_first_round_only=True,  # One trial has 4,200 requests.
    ),
]
