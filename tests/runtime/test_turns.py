"""No paid turn is thrown away: not by a crash, a deploy, a cancel or a spent budget."""

import json
import signal
import sys

import pytest

from tests.support.lab import META
from tests.support.repositories import Repository
from tests.support.waiting import events_of, until
from workflow_engine.client.reports import report_call

# Each call makes ten requests, of five output tokens each.
TALKERS = """return await parallel(Array.from({length: args}, (_, i) => () =>
    agent(`${i} [[use ["list_files", {}]]] [[rounds 9]] [[sleep 50]]`)))"""
ALIAS = "max_output_tokens = 5\nprices = {input = 1000, output = 0}"  # a dollar for 1,000 tokens
# Loading takes longer than the call may, and then the answer takes no time.
COLD_WORKER = """
import time
from workflow_engine.cli.fleet import worker
from workflow_engine.providers.model.endpoints import Endpoints
from workflow_engine.providers.model.provider import Answer, ModelProvider
from workflow_engine.providers.registry import Providers

def slowed(load):
    return lambda *arguments: time.sleep(0.2) or load(*arguments)

async def answer(*_):
    return Answer("in time")

Providers._load, Endpoints._connect = slowed(Providers._load), slowed(Endpoints._connect)
ModelProvider._ask = answer
worker.callback("all", 1, "default")
"""


def requests(model):
    return sum(model.stats()["prompts"].values())


@pytest.fixture
def project(fleet, tmp_path):
    (folder := tmp_path / "project").mkdir()
    fleet.settings = f'workspaces = ["{folder}"]\nallow = ["write", "shell"]\n' + (
        fleet.settings.replace("[models.mock]", f"[models.mock]\n{ALIAS}")
    )
    return folder


@pytest.fixture
def start(engine, project):
    def start(count, script=TALKERS, **options):
        return engine.start(script, meta=META, args=count, workspace=project, **options)

    return start


@pytest.mark.parametrize(("how", "most"), [(signal.SIGKILL, 44), (signal.SIGTERM, 40)])
async def test_calls_go_on_from_their_last_turn_on_another_worker(fleet, model, start, how, most):
    worker = fleet.add_worker()
    run = await start(4)
    await until(lambda: requests(model) >= 12)
    worker.send(how)
    fleet.add_worker()
    assert (await run.result()).agents_failed == 0
    assert 40 <= requests(model) <= most


async def test_a_resume_goes_on_from_a_cancelled_calls_turns(fleet, engine, model, start):
    fleet.add_worker()
    run = await start(2, f"await agent('first'); {TALKERS.replace('sleep 50', 'sleep 150')}")
    await until(lambda: requests(model) >= 7)
    await run.dispose()
    plan = fleet.lab.wfe("resume", run.id, "--dry-run").stderr
    assert "reuse 1 call (10 tokens in, 5 out, $0.0100)" in plan
    assert "at most 2 of those seen here, of which 2 would go on from saved turns" in plan

    resumed = await engine.resume(run.id)
    assert (await resumed.result()).agents_failed == 0
    assert [end.continued for end in await events_of(resumed, "agent-end")] == [None, True, True]
    assert 21 <= requests(model) <= 23


async def test_a_resume_keeps_a_stopped_calls_edits(fleet, engine, model, tmp_path):
    repo = Repository.create(tmp_path / "repo", {"log": "."})
    fleet.add_worker(WFE_ALLOW="write", WFE_WORKSPACES="*")
    edit = ["edit_file", {"path": "log", "old_text": ".", "new_text": "x."}]
    prompt = f"[[steps {json.dumps([edit] * 3)}]]"
    script = "await agent('before'); await agent(args)"
    model.set_quota(3)
    run = await engine.start(script, meta=META, args=prompt, workspace=repo.url, allow=["write"])
    await run.result()
    roles = [step["role"] for step in (await report_call(engine, run.id, 2)).transcript]
    assert roles.count("tool-result") == 2

    model.set_quota(100)
    result = await (await engine.resume(run.id)).result()
    assert repo.files(result.changes.branch) == {"log": "xxx."}
    assert model.stats()["prompts"] == {"before": 1, prompt[:200]: 4 + 1}  # one refused


async def test_a_cost_cap_reserves_only_new_text_and_says_what_it_lacks(fleet, project, start):
    fleet.add_worker()
    (project / "notes").write_text("some words\n" * 500)
    script = """return await agent('[[use ["read_file", {"path": "notes"}]]] [[rounds 5]]')"""
    assert (await (await start(0, script, max_cost=20)).result()).stop_reason == "completed"
    error = (await (await start(0, script, max_cost=1)).result()).error
    assert "$1.0000 of $1.0000 is left, and the next request needs over $" in error


async def test_loading_does_not_count_against_a_calls_deadline(fleet, engine):
    fleet.add_worker(command=[sys.executable, "-c", COLD_WORKER])
    run = await engine.start("return await agent('x', {timeoutMs: 150})", meta=META)
    assert (await run.result()).value == "in time"


async def test_a_budget_favours_begun_calls_and_holds_over_a_chain_of_resumes(
    fleet, engine, model, start
):
    fleet.add_worker()
    first = await start(8, budget=250)
    assert (await first.result()).error_code == "BUDGET_EXCEEDED"
    assert requests(model) == 50

    second = await engine.resume(first.id)
    assert ((await second.result()).error_code, requests(model)) == ("BUDGET_EXCEEDED", 50)

    third = await engine.resume(first.id, budget=400)
    assert (await third.status()).resumed_from == second.id
    assert ((await third.result()).stop_reason, requests(model)) == ("completed", 80)


async def test_reuse_ends_on_what_a_fresh_call_did_and_not_on_its_rights(
    fleet, engine, model, start
):
    fleet.add_worker()
    script = """for (let batch = 0; batch < 4; batch++)
        await parallel([0, 1, 2].map(i => () => agent(batch + i ? `${batch} ${i}` : '[[fail]]')))"""
    run = await start(0, script, allow=["write", "shell"])
    assert ((await run.result()).agents_failed, requests(model)) == (1, 12)
    await (await engine.resume(run.id)).result()
    assert requests(model) == 13

    write = json.dumps(["write_file", {"path": "new", "content": ""}])
    fails_once = f"[[status 400]] [[times 1]] [[use {write}]]"
    run = await start(fails_once, "await agent(args); await agent('later')", allow=["write"])
    await run.result()
    await (await engine.resume(run.id)).result()
    assert model.stats()["prompts"]["later"] == 2


async def test_a_run_that_waits_for_its_budget_leaves_the_slots_to_others(
    fleet, engine, model, project
):
    fleet.add_worker("--concurrency", "2")
    script = "await parallel([1, 2, 3, 4].map(i => () => agent(`${i} [[sleep 100000]]`)))"
    tight = await engine.start(script, meta=META, budget=5)
    await until(lambda: requests(model))
    neighbour = await engine.start("return agent('b')", meta=META)
    assert (await neighbour.result()).value == "re: b"
    await tight.dispose()


async def test_a_sleeping_run_is_parked_and_says_so(fleet, engine):
    fleet.add_worker()
    run = await engine.start("await new Promise(wake => setTimeout(wake, 1e8))", meta=META)

    async def holdup():
        return (await run.status()).holdup

    assert "sleeping until" in await until(holdup)
    [worker_id] = fleet.redis.client.hkeys("wfe:workers")
    assert await engine.store.fleet.claims(worker_id.decode(), "") == []
    assert "sleeping until" in fleet.lab.wfe("show", run.id).stdout
    await run.dispose()
