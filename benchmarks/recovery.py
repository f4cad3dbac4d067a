"""How long after kill -9 a run goes on, on default settings.

    python -m benchmarks.recovery

A chain of calls runs on one of two workers, which is killed. The figure is the time from the
kill to the end of the first call that the other worker dispatched.
"""

import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.fleet import Fleet
from tests.support.lab import META
from tests.support.waiting import event_of

SCRIPT = "for (let i = 0; i < 300; i++) await agent('x')"
TRIALS = 10


async def trial(fleet, engine):
    run = await engine.start(SCRIPT, meta=META, subagent_provider="echo")
    await event_of(run, "agent-end", count=random.randint(20, 200))
    owner = fleet.owner_of(run)
    killed_at = time.time()
    owner.kill()
    calls_before = (await run.status()).agents_started
    went_on = await event_of(run, "agent-end", seq=calls_before + 1)
    assert (await run.result()).stop_reason == "completed"
    owner.start()
    return went_on.time / 1000 - killed_at


async def main():
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder)) as fleet:
        fleet.add_workers("all", "all")
        async with fleet.engine() as engine:
            seconds = [await trial(fleet, engine) for _ in range(TRIALS)]
    print(f"recovery  {statistics.median(seconds):.2f} s; the slowest took {max(seconds):.2f} s")


if __name__ == "__main__":
    asyncio.run(main())
