"""Runs workflows while workers, scripts, Redis and the network fail at seeded random moments.

    make chaos RUNS=200 SEED=1

It goes on until that many runs have started and every kind of fault has struck. Each call of the
`model` provider writes a file in a git workspace, edits it twice, and answers.
BRIEF=1 has fewer runs at once, and short faults but for the one that must outlast a lease.
"""

import asyncio
import logging
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.chaos.faults import Faults
from tests.chaos.network import MODEL_HOST, REDIS_HOST, FarHost
from tests.support.fleet import Fleet
from tests.support.invariant import check_ledger
from tests.support.lab import META, mock_settings
from tests.support.model_server import MockModel
from tests.support.nodes import WFE
from tests.support.repositories import Repository, git
from tests.support.waiting import until
from workflow_engine.client.reports import report_call
from workflow_engine.core.errors import StoreUnavailableError

AT_ONCE, AT_ONCE_IF_BRIEF = 12, 5
MAX_SECONDS_WITH_NO_END = 300
CALLS = 7
TURNS = 4
# Each prompt depends on the clock, the seed and the order of earlier results. So a replay that
# went astray would ask the model something that the script does not report.
SCRIPT = """
    const asked = []
    const ask = async (name, after) => {
        const wait = Math.floor(Math.random() * 500)
        const label = `${args} ${name} ${asked.length} ${Date.now()} [[sleep ${wait}]]`
        const edit = (path, word) => ['edit_file', {path, old_text: '.', new_text: ` ${word}.`}]
        // An edit that is lost, or made twice, shows in the file.
        const steps = [['write_file', {path: name, content: `${label}.`}], edit(name, 'one'),
            edit(after ?? name, after ? name : 'two')]
        const prompt = `${label}; [[steps ${JSON.stringify(steps)}]]`
        log(`${asked.push(label)}`)
        return await agent(prompt, {label}) === `re: ${prompt}` ? name : 'wrong'
    }
    const racers = [ask('left'), ask('right')]
    const items = await pipeline([1, 2], n => ask(`a${n}`), name => ask(`${name}b`, name))
    await new Promise(done => setTimeout(done, Math.random() < 0.3 ? 5000 : 100))  // may park
    const last = await ask(await Promise.race(racers) + '-won')
    return {asked, answers: [...await Promise.all(racers), ...items, last.split('-')[1]]}
"""
ANSWERS = ["left", "right", "a1b", "a2b", "won"]
BASE = {"README": "untouched"}


def expected_files(labels):
    endings = {"a1": "one two a1b", "a2": "one two a2b", "a1b": "one", "a2b": "one"}
    names = {label.split()[1]: label for label in labels}
    return BASE | {name: f"{text} {endings.get(name, 'one two')}." for name, text in names.items()}


async def start_run(engine, repo, name):
    """A full Redis refuses a start, so this asks again."""
    while True:
        try:
            return await engine.start(
                SCRIPT, meta=META, args=name, model="mock", workspace=repo.url, allow=["write"]
            )
        except StoreUnavailableError as error:
            assert "MISCONF" in error.message, error
            await asyncio.sleep(0.2)


async def checked_run(engine, repo, name):
    """Returns how often each call lost its worker, by its label, as the ledger has it."""
    run = await start_run(engine, repo, name)
    followed = [event.to_json() async for event in run.events()]
    result = await run.result()
    assert result.stop_reason == "completed", result
    assert result.value["answers"] == ANSWERS, result
    files = await asyncio.to_thread(repo.files, result.changes.branch)
    assert files == expected_files(result.value["asked"]), files
    log = ("log", "--format=%s", f"main..{result.changes.branch}")
    subjects = await asyncio.to_thread(git, repo.remote, *log)
    assert sorted(subjects.splitlines()) == sorted(result.value["asked"]), subjects
    reports = (report_call(engine, run.id, seq) for seq in range(1, CALLS + 1))
    for report in await asyncio.gather(*reports):
        roles = [step["role"] for step in report.transcript]
        assert roles.count("tool-call") == roles.count("tool-result") == TURNS - 1, roles
    check_ledger(followed)
    assert followed == [event.to_json() async for event in run.events(follow=False)]

    logs = [event["message"] for event in followed if event["type"] == "workflow/log"]
    assert logs == [str(number + 1) for number in range(CALLS)]
    losses = {event["label"]: 0 for event in followed if event["type"] == "workflow/agent-start"}
    assert losses.keys() == set(result.value["asked"]) and len(losses) == CALLS
    for event in followed:
        if event["type"] == "workflow/agent-retry":
            losses[event["label"]] += event["reason"].endswith("was lost")
    return losses


async def storm(fleet, repo, faults, least_runs, at_once, rng):
    losses, struck, names = {}, Counter(), []
    calm = asyncio.Event()

    async def keep_running(engine):
        while not calm.is_set():
            names.append(name := f"run-{len(names)}")
            losses.update(await checked_run(engine, repo, name))
            stall.reschedule(asyncio.get_running_loop().time() + MAX_SECONDS_WITH_NO_END)

    async def keep_striking():
        deck = faults.deck()
        kinds = len(deck)
        while len(struck) < kinds or len(names) < least_runs:
            fault = (deck := deck or faults.deck()).pop(0)
            await asyncio.sleep(rng.uniform(0, 1.5) * faults.pace)
            print(f"{len(losses) // CALLS:4} runs done; {fault.__name__}", flush=True)
            await asyncio.to_thread(fault)
            struck[fault.__name__] += 1
        calm.set()

    async with (
        fleet.engine(max_attempts=100) as engine,
        asyncio.timeout(MAX_SECONDS_WITH_NO_END) as stall,
        asyncio.TaskGroup() as tasks,
    ):
        for _ in range(at_once):
            tasks.create_task(keep_running(engine))
        await keep_striking()
    # Only the spares are left.
    workers = [worker for worker in fleet.workers if worker.is_running]
    await until(lambda: all(len(worker.script_processes()) <= 2 for worker in workers))
    return losses, struck


def main(least_runs, seed, is_brief):
    logging.disable(logging.WARNING)
    rng, began = random.Random(seed), time.monotonic()
    everywhere = ["--bind", "0.0.0.0", "--protected-mode", "no"]  # in this namespace alone
    with (
        FarHost() as far_host,
        MockModel(MODEL_HOST) as model,
        tempfile.TemporaryDirectory() as folder,
        Fleet(Path(folder), mock_settings(model), everywhere) as fleet,
    ):
        repo = Repository.create(Path(folder, "repo"), BASE)
        grants = f'allow = ["write"]\nworkspaces = ["{repo.url}"]\n'
        fleet.settings = f'archive_url = "{folder}/archive"\n{grants}{fleet.settings}'
        far_url = fleet.redis.url.replace("127.0.0.1", REDIS_HOST)
        far = fleet.new_worker(command=[*far_host.prefix, WFE, "worker"], WFE_REDIS_URL=far_url)
        far.spawn()
        fleet.add_workers("all", "all")
        far.ready()
        faults = Faults(fleet, far_host, rng, is_brief)
        at_once = AT_ONCE_IF_BRIEF if is_brief else AT_ONCE
        losses, struck = asyncio.run(storm(fleet, repo, faults, least_runs, at_once, rng))
        requests = {text.partition(";")[0]: n for text, n in model.stats()["prompts"].items()}

    # A call has one request in flight at most when its worker is lost. Nothing else, such as a
    # hand-over or an outage of Redis, may cost a request.
    assert requests.keys() == losses.keys()
    repeats = {label: count - TURNS for label, count in requests.items()}
    for label, count in repeats.items():
        assert 0 <= count <= losses[label], (label, count, losses[label])
    print(
        f"ok: {len(losses) // CALLS} runs and {len(losses)} calls through {struck.total()} faults "
        f"in {time.monotonic() - began:.0f} s; calls lost their worker {sum(losses.values())} "
        f"times, and {sum(repeats.values())} requests were sent again"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), is_brief=sys.argv[3:] == ["1"])
