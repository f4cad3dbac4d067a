"""Runs workflows while workers, scripts, Redis and the network fail at seeded random moments.

    make chaos RUNS=200 SEED=1

It goes on until that many runs have ended and every kind of fault has struck.
"""

import asyncio
import logging
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.chaos.faults import Faults
from tests.chaos.network import MODEL_HOST, REDIS_HOST, FarHost
from tests.support.fleet import Fleet
from tests.support.invariant import check_ledger
from tests.support.lab import META, mock_settings
from tests.support.model_server import MockModel
from tests.support.nodes import WFE
from tests.support.waiting import until
from workflow_engine.core.errors import StoreUnavailableError

AT_ONCE = 5
CALLS = 13
# Each prompt depends on the clock, the seed and the order of earlier results. So a replay that
# went astray would ask the model something that the script does not report.
SCRIPT = """
    const asked = []
    const ask = async name => {
        const wait = Math.floor(Math.random() * 2000)
        const prompt = `${args} ${name} ${asked.length} ${Date.now()} [[sleep ${wait}]]`
        log(`${asked.push(prompt)}`)
        return await agent(prompt, {label: prompt}) === `re: ${prompt}` ? name : 'wrong'
    }
    const racers = [ask('left'), ask('right')]
    const items = await pipeline([1, 2, 3, 4, 5], n => ask(`a${n}`), name => ask(`${name}b`))
    await new Promise(done => setTimeout(done, 100))
    const last = await ask(await Promise.race(racers) + ' won')
    return {asked, answers: [...await Promise.all(racers), ...items, last.split(' ')[1]]}
"""
ANSWERS = ["left", "right", "a1b", "a2b", "a3b", "a4b", "a5b", "won"]


async def start_run(engine, name):
    """A full Redis refuses a start, so this asks again."""
    while True:
        try:
            return await engine.start(SCRIPT, meta=META, args=name, model="mock", workspace="none")
        except StoreUnavailableError as error:
            assert "MISCONF" in error.message, error
            await asyncio.sleep(0.2)


async def checked_run(engine, name):
    """Gives the attempts at each prompt, as the ledger has them."""
    run = await start_run(engine, name)
    followed = [event.to_json() async for event in run.events()]
    result = await run.result()
    assert result.stop_reason == "completed", result
    assert result.value["answers"] == ANSWERS, result
    check_ledger(followed)
    assert followed == [event.to_json() async for event in run.events(follow=False)]

    logs = [event["message"] for event in followed if event["type"] == "workflow/log"]
    assert logs == [str(number + 1) for number in range(CALLS)]
    beginnings = ("workflow/agent-start", "workflow/agent-retry")
    attempts = Counter(event["label"] for event in followed if event["type"] in beginnings)
    assert attempts.keys() == set(result.value["asked"]) and len(attempts) == CALLS
    return attempts


async def storm(fleet, faults, least_runs, rng):
    attempts, struck, names = Counter(), Counter(), []
    calm = asyncio.Event()

    async def keep_running(engine):
        while not calm.is_set():
            names.append(name := f"run-{len(names)}")
            attempts.update(await asyncio.wait_for(checked_run(engine, name), 180))

    async def keep_striking():
        while not struck or len(attempts) < least_runs * CALLS:
            for fault in faults.deck():
                await asyncio.sleep(rng.uniform(0, 1.5))
                print(f"{len(attempts) // CALLS:4} runs done; {fault.__name__}", flush=True)
                await asyncio.to_thread(fault)
                struck[fault.__name__] += 1
        calm.set()

    async with fleet.engine(max_attempts=100) as engine, asyncio.TaskGroup() as tasks:
        for _ in range(AT_ONCE):
            tasks.create_task(keep_running(engine))
        await keep_striking()
    # Only the spares are left.
    workers = [worker for worker in fleet.workers if worker.is_running]
    await until(lambda: all(len(worker.script_processes()) <= 2 for worker in workers))
    return attempts, struck


def main(least_runs, seed):
    logging.disable(logging.WARNING)
    rng = random.Random(seed)
    everywhere = ["--bind", "0.0.0.0", "--protected-mode", "no"]  # in this namespace alone
    with (
        FarHost() as far_host,
        MockModel(MODEL_HOST) as model,
        tempfile.TemporaryDirectory() as folder,
        Fleet(Path(folder), mock_settings(model), everywhere) as fleet,
    ):
        fleet.add_workers("all", "all")
        far_url = fleet.redis.url.replace("127.0.0.1", REDIS_HOST)
        fleet.add_worker(command=[*far_host.prefix, WFE, "worker"], WFE_REDIS_URL=far_url)
        attempts, struck = asyncio.run(storm(fleet, Faults(fleet, far_host, rng), least_runs, rng))
        requests = Counter(model.stats()["prompts"])

    # The ledger has no attempt after a call's end. The model must have seen no others.
    assert requests.keys() == attempts.keys() and requests <= attempts, requests - attempts
    print(
        f"ok: {len(attempts) // CALLS} runs and {len(attempts)} calls through {struck.total()} "
        f"faults; {requests.total() - len(attempts)} requests repeated an attempt that was lost"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
