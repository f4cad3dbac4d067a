"""What a person waits for: each command, on a small and a large run, and the `model` provider.

python -m benchmarks.commands
"""

import asyncio
import re
import statistics
import tempfile
import time
from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.doors import FEW, MANY, fill_store, remove_schedules
from tests.support.fleet import Fleet
from tests.support.lab import META, Lab, mock_settings
from tests.support.model_server import MockModel

FAN_OUT = "return await Promise.all(Array.from({length: args}, (_, i) => agent(`p${i}`)))"
LARGE = 10_000
ON_A_RUN = ("result", "show", "show --failed", "events", "export", "watch", "cancel", "resume")
MODEL_CALLS, AT_ONCE = 1000, 32


def seconds_of(lab, *words, repeats=5):
    def once():
        began = time.perf_counter()
        done = lab.wfe(*words)
        assert done.returncode == 0, done.stderr
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(repeats))


def time_commands(lab, title):
    script = lab.write("s.js", FAN_OUT)
    run = ["run", script, "--provider", "echo", "--max-total-agents", LARGE, "--args"]
    rows = {}
    for size, repeats in [(1, 9), (LARGE, 1)]:
        rows.setdefault("run", []).append(seconds_of(lab, *run, size, repeats=repeats))
        run_id = lab.json("list")[0]["runId"]
        for name in ON_A_RUN:
            rows.setdefault(name, []).append(seconds_of(lab, *name.split(), run_id, repeats=3))
        rows.setdefault("show RUN SEQ", []).append(seconds_of(lab, "show", run_id, size, repeats=3))
    print_table([title, "1 call", f"{LARGE:,} calls"], rows)


def time_other_commands(fleet):
    """Those whose work depends on how much is stored, and not on one run."""
    fleet.lab.write("one.js", "return 1")
    commands = [
        "list",
        "list --status error",
        "workers",
        "workflows",
        "schedule add timed one.js --every 1d",
        "schedule update timed --every 2d",
        "schedule list",
        *(f"schedule {verb} timed" for verb in ("show", "pause", "resume", "trigger", "remove")),
        "prune --older-than 0s",
    ]

    def time_each():
        return [seconds_of(fleet.lab, *command.split(), repeats=1) for command in commands]

    few = time_each()
    asyncio.run(fill_store(fleet))
    names = [re.split(" timed| --older", command)[0] for command in commands]
    rows = dict(zip(names, zip(few, time_each(), strict=True), strict=True))
    print_table(["On a fleet, one try each", FEW, MANY], rows)
    asyncio.run(remove_schedules(fleet))


def print_table(heading, rows):
    print(f"\n| {' | '.join(heading)} |\n|---|---|---|")
    for name, times in rows.items():
        print(f"| `{name}` | {' | '.join(f'{seconds:.2f} s' for seconds in times)} |", flush=True)


async def bare(agent):
    slots = asyncio.Semaphore(AT_ONCE)

    async def ask(prompt):
        async with slots:
            return (await agent.run(prompt)).output

    return await asyncio.gather(*(ask(f"p{i}") for i in range(MODEL_CALLS)))


async def through(engine):
    run = await engine.start(FAN_OUT, meta=META, args=MODEL_CALLS, workspace="none")
    return (await run.result()).value


async def time_model(fleet, model):
    provider = OpenAIProvider(base_url=model.base_url, api_key="dummy")
    agent = Agent(OpenAIChatModel("mock", provider=provider))
    times = {bare: [], through: []}
    async with fleet.engine() as engine:
        for _ in range(4):  # in turn, and the first of each only warms up
            for way, subject in [(bare, agent), (through, engine)]:
                began = time.perf_counter()
                assert await way(subject) == [f"re: p{i}" for i in range(MODEL_CALLS)]
                times[way].append(time.perf_counter() - began)
    alone, ours = (statistics.median(each[1:]) for each in times.values())
    print(
        f"\n{MODEL_CALLS:,} calls to the mock, {AT_ONCE} at once: {alone:.2f} s on bare "
        f"pydantic-ai and {ours:.2f} s through a fleet ({ours / alone - 1:+.0%})"
    )


def main():
    with tempfile.TemporaryDirectory() as name, MockModel() as model:
        folder = Path(name)
        lab = Lab(folder / "embedded")
        print(f"`wfe --help`: {seconds_of(lab, '--help', repeats=9):.3f} s")
        print(f"`wfe check ralph`: {seconds_of(lab, 'check', 'ralph'):.2f} s")
        time_commands(lab, "Embedded, from cold")
        with Fleet(folder, mock_settings(model)) as fleet:
            fleet.add_workers("runs", "agents")
            time_commands(fleet.lab, "On a fleet")
            asyncio.run(time_model(fleet, model))
            time_other_commands(fleet)


if __name__ == "__main__":
    main()
