"""No paid turn is thrown away: not by a crash, a deploy, a cancel or a spent budget."""

import signal

import pytest

from tests.support.lab import META
from tests.support.waiting import events_of, until

# Each call makes ten requests, of five output tokens each.
TALKERS = """return await parallel(Array.from({length: args}, (_, i) => () =>
    agent(`${i} [[use ["list_files", {}]]] [[rounds 9]] [[sleep 50]]`)))"""


def requests(model):
    return sum(model.stats()["prompts"].values())


@pytest.fixture
def project(fleet, tmp_path):
    (folder := tmp_path / "project").mkdir()
    fleet.settings = f'workspaces = ["{folder}"]\nallow = ["write"]\n' + fleet.settings.replace(
        "[models.mock]", "[models.mock]\nmax_output_tokens = 5"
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
    assert "reuse 1 call (10 tokens in, 5 out)" in plan
    assert "at most 2 of those seen here, of which 2 would go on from saved turns" in plan

    resumed = await engine.resume(run.id)
    assert (await resumed.result()).agents_failed == 0
    assert [end.continued for end in await events_of(resumed, "agent-end")] == [None, True, True]
    assert 21 <= requests(model) <= 23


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


async def test_reuse_outlasts_a_fresh_call_that_may_edit_and_does_not(fleet, engine, model, start):
    fleet.add_worker()
    script = """for (let batch = 0; batch < 4; batch++)
        await parallel([0, 1, 2].map(i => () => agent(batch + i ? `${batch} ${i}` : '[[fail]]')))"""
    run = await start(0, script, allow=["write"])
    assert ((await run.result()).agents_failed, requests(model)) == (1, 12)
    await (await engine.resume(run.id)).result()
    assert requests(model) == 13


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
    await run.dispose()
