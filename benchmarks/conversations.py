"""Whether the CPU that a turn takes grows faster than its request, as a conversation gets longer.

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
from benchmarks.contenders.workloads import agents

LENGTHS = (10, 40, 160)
TURNS_IN_ALL = 320


def mean_request_bytes(last_body):
    """Each earlier request is the last one, up to one of the model's responses."""
    messages = last_body["messages"]
    ends = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
    return mean(len(json.dumps(last_body | {"messages": messages[:end]})) for end in [*ends, None])


async def measure(contender, turns):
    """Returns the mean bytes of a request, and the workers' and Redis's seconds for a turn."""
    fleet, count = contender.fleet, TURNS_IN_ALL // turns
    processes = [psutil.Process(node.process.pid) for node in (fleet.redis, *fleet.workers)]
    before = cpu_seconds(processes)
    await agents(contender, count, turns)
    seconds = (cpu_seconds(processes) - before) / (count * (turns + 1))
    return mean_request_bytes(contender.model.last_request()["body"]), seconds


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


if __name__ == "__main__":
    asyncio.run(main())
