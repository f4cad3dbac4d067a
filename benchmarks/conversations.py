"""Whether the CPU that a turn takes grows faster than its request, or than its streamed response.

python -m benchmarks.conversations
"""

import asyncio
import json
import tempfile
from pathlib import Path
from statistics import mean

import psutil

from benchmarks.contenders.processes import cpu_seconds, no_survivors
from benchmarks.contenders.wfe import serve_agents
from benchmarks.contenders.workloads import agents, timed

LENGTHS = (10, 40, 160)
TURNS_IN_ALL = 320
EVENT_COUNTS, EVENTS_IN_ALL = (1000, 10_000), 40_000


def mean_request_bytes(last_body):
    """Each earlier request is the last one, up to one of the model's responses."""
    messages = last_body["messages"]
    ends = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
    return mean(len(json.dumps(last_body | {"messages": messages[:end]})) for end in [*ends, None])


async def seconds_used_by(fleet, work):
    """Returns the processor time that the workers and Redis spend on it."""
    processes = [psutil.Process(node.process.pid) for node in (fleet.redis, *fleet.workers)]
    before = cpu_seconds(processes)
    await work
    return cpu_seconds(processes) - before


async def measure(contender, turns):
    """Returns the mean bytes of a request, and the seconds for a turn."""
    count = TURNS_IN_ALL // turns
    seconds = await seconds_used_by(contender.fleet, agents(contender, count, turns))
    size = mean_request_bytes(contender.model.last_request()["body"])
    return size, seconds / (count * (turns + 1))


async def seconds_for_an_event(contender, events):
    count = EVENTS_IN_ALL // events
    prompts, answers = [f'[[words {events}]] [[say "end"]]'] * count, ["word " * events + "end"]
    work = timed(contender, "agents", prompts, answers * count)
    return await seconds_used_by(contender.fleet, work) / EVENTS_IN_ALL


async def main():
    print("| Tool turns | Mean request | CPU for a turn | CPU for a KB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, no_survivors():
        async with serve_agents(Path(folder)) as contender:
            await agents(contender, 32, 1)  # so that both workers have loaded their provider
            for turns in LENGTHS:
                size, seconds = await measure(contender, turns)
                kilobytes, milliseconds = size / 1000, seconds * 1000
                print(
                    f"| {turns} | {kilobytes:.0f} KB | {milliseconds:.1f} ms "
                    f"| {milliseconds / kilobytes:.2f} ms |",
                    flush=True,
                )
            print("\n| Events in a response | CPU for an event |\n|---|---|")
            for events in EVENT_COUNTS:
                seconds = await seconds_for_an_event(contender, events)
                print(f"| {events:,} | {seconds * 1000:.2f} ms |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
