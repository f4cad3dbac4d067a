"""A resumed run pays only for what is missing or may have changed."""

import time
from datetime import timedelta

import pytest

from tests.support.lab import META
from tests.support.waiting import event_of, events_of
from workflow_engine import WorkflowError


@pytest.fixture
def broken(tmp_path):
    """While this file exists, a prompt that begins with `check` fails."""
    path = tmp_path / "broken"
    path.touch()
    return path


@pytest.fixture
def start(fleet, engine, broken):
    fleet.add_worker()

    async def start(script, **options):
        run = await engine.start(
            script, meta=META, args=f"[ -e {broken} ] && exit 1;", subagent_provider="sh", **options
        )
        await run.result()
        return run

    return start


async def paid_for(run):
    await run.result()
    return sorted(end.label for end in await events_of(run, "agent-end") if not end.reused)


async def test_one_failure_among_a_hundred_costs_one_call(engine, start, broken):
    first = await start("""return await parallel(Array.from({length: 100}, (_, i) => () =>
        agent(`${i === 4 ? args : ''} echo ${i}`, {label: `${i}`})))""")
    assert (await first.result()).agents_failed == 1
    broken.unlink()

    second = await engine.resume(first.id)

    assert await paid_for(second) == ["4"]
    result = await second.result()
    assert (result.value, result.agents_started) == ([str(i) for i in range(100)], 100)
    assert (await second.status()).resumed_from == first.id


async def test_a_finished_pipeline_costs_nothing_whatever_its_latencies(
    fleet, engine, gates, start_gated
):
    fleet.add_worker()
    first = await start_gated("""
        const order = []
        await pipeline([...'abc'], name => gated(name),
            async name => order.push(await agent(`echo ${name} ${order.length} ${Math.random()}`)))
        return [order, Date.now()]""")
    for count, name in enumerate("cab", 1):
        gates.open(name)
        await event_of(first, "agent-end", count=2 * count)
    result = await first.result()

    second = await engine.resume(first.id)

    assert await paid_for(second) == []
    assert (await second.result()).value == result.value


async def test_a_spent_quota_stops_the_run_and_resume_finishes_it(fleet, engine, model):
    fleet.add_worker()
    model.set_quota(9)
    script = "return await parallel(Array.from({length: 300}, (_, i) => () => agent(`${i}`)))"
    first = await engine.start(script, meta=META, max_concurrent_agents=4)
    result = await first.result()
    assert (result.error_code, result.value) == ("AGENT_RESULT", None)
    ends = await events_of(first, "agent-end")
    assert sum(end.outcome == "completed" for end in ends) == 9
    assert len(ends) < 300

    model.set_quota(1000)
    second = await engine.resume(first.id)
    assert len(await paid_for(second)) == 291
    assert (await second.result()).value == [f"re: {i}" for i in range(300)]


async def test_raising_the_cap_redoes_no_finished_work(fleet):
    fleet.add_worker()
    script = """const stage = n => previous => agent(`${previous}.${n}`)
        return await pipeline([...Array(400).keys()], stage(1), stage(2), stage(3))"""
    async with fleet.engine() as engine:
        first = await engine.start(script, meta=META, subagent_provider="echo")
        assert (await first.result()).error_code == "AGENT_CAP"
        ends = await events_of(first, "agent-end")
    assert {end.outcome for end in ends} == {"completed"}

    async with fleet.engine(max_total_agents=1200) as engine:
        second = await engine.resume(first.id)
        assert len(await paid_for(second)) == 1200 - len(ends)
        assert (await second.result()).value == [f"{i}.1.2.3" for i in range(400)]


async def test_an_edit_reruns_that_call_and_all_that_follows_it(engine, start):
    script = "await agent('echo a'); await agent('echo b'); return await agent('echo c')"
    first = await start(script)
    relabelled = script.replace("'echo a'", "'echo a', {label: 'A', phase: 'P'}")
    assert await paid_for(await engine.resume(first.id, relabelled)) == []
    edited = await engine.resume(first.id, script.replace("echo b", "echo B"))
    assert await paid_for(edited) == ["echo B", "echo c"]


async def test_reuse_goes_on_past_a_failed_call_that_could_change_nothing(engine, start, broken):
    first = await start("await agent(args + 'echo a', {label: 'a'}); await agent('echo b')")
    broken.unlink()
    assert await paid_for(await engine.resume(first.id)) == ["a"]


async def test_equal_calls_match_one_to_one(engine, start):
    script = "return await parallel(Array(N).fill(() => agent('echo $$')))"
    first = await start(script.replace("N", "3"))
    second = await engine.resume(first.id, script.replace("N", "4"))
    assert len(await paid_for(second)) == 1
    values = (await second.result()).value
    assert values[:3] == (await first.result()).value and len(set(values)) == 4


async def test_a_resume_that_fails_early_passes_on_what_it_did_not_use(engine, start):
    script = "await agent('echo a'); return await agent('echo b')"
    first = await start(script)
    typo = await engine.resume(first.id, script.replace("return await agent", "agnet"))
    assert (await typo.result()).stop_reason == "error"
    assert await paid_for(await engine.resume(typo.id, script)) == []


async def test_a_timer_that_fired_is_reused_with_its_clock_reading(engine, start):
    first = await start("""await new Promise(done => setTimeout(done, 50))
        return await agent(`echo ${Date.now()}`)""")
    assert await paid_for(await engine.resume(first.id)) == []


async def test_a_cancelled_run_resumes_and_survives_its_worker(fleet, engine, gates, start_gated):
    fleet.add_workers("runs", "runs", "agents")
    first = await start_gated("return [await gated('a'), await gated('b'), await gated('c')]")
    gates.open("a")
    await gates.reached("b")
    with pytest.raises(WorkflowError, match="still running"):
        await engine.resume(first.id)
    await first.dispose()

    second = await engine.resume(first.id)
    await gates.reached("b", "b")
    fleet.owner_of(second).kill()
    gates.open()

    assert (await second.result()).value == list("abc")
    assert gates.counts() == {"a": 1, "b": 2, "c": 1}


async def test_a_run_is_kept_while_a_later_one_passes_its_results_on(engine, start):
    script = "return await agent('echo paid', {label: 'paid'})"
    first = await start(script)
    typo = await engine.resume(first.id, "return 1 + nothing")
    assert (await typo.result()).stop_reason == "error"

    with pytest.raises(WorkflowError, match="still needs its results"):
        await engine.delete(first.id)

    mended = await engine.resume(typo.id, script)
    assert await paid_for(mended) == []
    assert await engine.prune(timedelta(0)) == [mended.id, typo.id, first.id]


async def test_pruning_goes_by_the_clock_of_redis(engine, start, monkeypatch):
    await start("return 1")
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 2 * 86_400)
    assert await engine.prune(timedelta(days=1)) == []
