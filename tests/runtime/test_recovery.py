"""A run survives any single death, and no finished call runs again."""

import asyncio
import shutil
import signal
import sys
from functools import partial

from tests.support.lab import META
from tests.support.waiting import event_of, events_of, until

# Its result and its last prompt depend on the clock, the random seed and the order of results.
UNPREDICTABLE = """
    const slow = gated('slow')
    const first = await Promise.race([slow, gated('quick')])
    const facts = [first, Math.random(), Date.now(), +new Date()].join(' ')
    log(facts)
    await Promise.all([slow, gated('held')])
    return await agent(`echo ${facts}`)
"""
ONCE_EACH = {"slow": 1, "quick": 1, "held": 1}


async def half_done(gates, start_gated):
    run = await start_gated(UNPREDICTABLE)
    await gates.reached("slow", "quick")
    gates.open("quick")
    await gates.reached("held")
    gates.open("slow")
    await event_of(run, "agent-end", label="slow")
    return run


async def assert_unharmed(run, gates):
    gates.open()
    result = await run.result()
    [log] = await events_of(run, "log")
    assert result.value == log.message
    assert result.value.startswith("quick 0.")
    assert gates.counts() == ONCE_EACH
    assert await events_of(run, "agent-retry") == []


async def test_a_run_outlives_its_worker_and_adopts_its_calls(fleet, gates, start_gated):
    fleet.add_workers("runs", "runs", "agents")
    run = await half_done(gates, start_gated)
    fleet.owner_of(run).kill()
    await assert_unharmed(run, gates)


async def test_a_run_outlives_its_script_process(fleet, gates, start_gated):
    worker = fleet.add_worker()
    run = await half_done(gates, start_gated)
    scripts = worker.script_processes()
    assert scripts
    for script in scripts:
        script.kill()
    await assert_unharmed(run, gates)


async def test_a_timer_keeps_its_time_through_a_recovery(fleet, engine):
    fleet.add_workers("all", "runs")
    script = """
        const began = Date.now(), sleep = ms => new Promise(done => setTimeout(done, ms))
        await sleep(1); log(`${Date.now()}`); await sleep(1500); return Date.now() - began"""
    run = await engine.start(script, meta=META, subagent_provider="echo")
    await event_of(run, "log")
    fleet.owner_of(run).kill()
    assert (await run.result()).value >= 1501
    assert len(await events_of(run, "log")) == 1


async def test_a_redis_outage_repeats_no_call(fleet, gates, start_gated):
    fleet.add_workers("runs", "agents", "agents")
    run = await half_done(gates, start_gated)
    waiting = asyncio.ensure_future(run.result())
    fleet.redis.kill()
    gates.open()
    await asyncio.sleep(4)  # the outage itself
    fleet.redis.start()
    assert (await waiting).stop_reason == "completed"
    await assert_unharmed(run, gates)


async def test_dropped_subscriptions_lose_nothing(fleet, gates, start_gated):
    fleet.add_workers("runs", "agents")
    run = await half_done(gates, start_gated)

    async def all_events():
        return [event async for event in run.events()]

    following = asyncio.create_task(all_events())
    assert fleet.redis.client.client_kill_filter(_type="pubsub") >= 3
    await assert_unharmed(run, gates)
    assert await following == await all_events()


async def test_a_ledger_that_lost_its_tail_is_replayed(fleet, gates, start_gated, tmp_path):
    fleet.add_workers("runs", "agents")
    run = await start_gated("""
        await gated('a'); const b = await agent('echo $$'); log(b); await gated('c'); return b""")
    await gates.reached("a")
    files = fleet.redis.folder / "appendonlydir"
    shutil.copytree(files, tmp_path / "before")
    gates.open("a")
    await gates.reached("c")

    fleet.redis.kill()
    shutil.copytree(tmp_path / "before", files, dirs_exist_ok=True)
    fleet.redis.start()
    await gates.reached("c", "c")
    gates.open()

    result = await run.result()
    assert [log.message for log in await events_of(run, "log")] == [result.value]


async def test_a_frozen_workers_late_result_is_dropped(fleet, gates, start_gated):
    frozen = fleet.add_workers("runs", "agents")[1]
    run = await start_gated("return [await gated('a'), await gated('b')]")
    await gates.reached("a")
    frozen.freeze()
    other = fleet.add_worker("--role", "agents")
    gates.open("a")
    await event_of(run, "agent-end")
    frozen.thaw()
    gates.open()

    assert (await run.result()).value == ["a", "b"]
    assert (await event_of(run, "agent-end", seq=1)).worker == other.name
    assert f"{frozen.name} was lost" in (await event_of(run, "agent-retry")).reason


HANGING_WORKER = """
import time
from workflow_engine.cli.fleet import worker
from workflow_engine.providers.echo import Echo
from workflow_engine.runtime.fleet import heartbeat

heartbeat._HUNG_SECONDS = 1
Echo.answer = lambda *_: time.sleep(1000)
worker.callback("agents", 1, "default")
"""


async def test_a_worker_whose_loop_hangs_loses_its_calls_to_another(fleet, engine):
    hung = fleet.add_worker(command=[sys.executable, "-c", HANGING_WORKER])
    fleet.add_worker("--role", "runs")
    run = await engine.start("return await agent('x')", meta=META, subagent_provider="echo")
    await event_of(run, "agent-start")
    fleet.add_worker("--role", "agents")

    assert (await run.result()).value == "x"
    assert "blocks this worker's event loop" in hung.logs()


async def test_a_worker_that_returns_keeps_what_nobody_took(fleet, gates, start_gated):
    frozen = fleet.add_workers("runs", "agents")[1]
    run = await start_gated("return await gated('a')")
    await gates.reached("a")
    frozen.freeze()
    await until(lambda: fleet.redis.client.hlen("wfe:workers") == 1)
    frozen.thaw()
    await until(lambda: fleet.redis.client.keys("wfe:sent:*") == [])
    gates.open()

    assert (await run.result()).value == "a"
    assert gates.counts() == {"a": 1}


async def test_a_quiet_call_outlasts_every_lease_and_runs_once(fleet, engine):
    fleet.add_workers("all", "agents")
    run = await engine.start(
        "return await agent('sleep 12; echo built')", meta=META, subagent_provider="sh"
    )
    assert (await run.result()).value == "built"
    assert await events_of(run, "agent-retry") == []
    assert fleet.redis.client.keys("unacked*") == []  # so no visibility timeout can apply


async def test_a_lost_message_is_sent_again_while_the_queue_is_busy(fleet, gates, start_gated):
    fleet.add_worker("--role", "runs")
    script = "return await Promise.all([...'abc'].map(name => gated(name)))"
    queue, redis = "wfe.agents.default", fleet.redis.client
    redis.hset("wfe:slots", queue, 3)  # as if a worker were there, and too busy to take any
    run = await start_gated(script)
    await until(lambda: redis.llen(queue) == 3)
    assert redis.rpop(queue)
    await until(lambda: redis.llen(queue) == 3)

    fleet.add_worker("--role", "agents")
    gates.open()
    assert (await run.result()).value == list("abc")
    assert gates.counts() == dict.fromkeys("abc", 1)


async def test_a_duplicate_message_does_nothing(fleet, gates, start_gated):
    fleet.add_worker("--role", "runs")
    run = await start_gated("return await gated('a')")
    queue, redis = "wfe.agents.default", fleet.redis.client
    message = await until(lambda: redis.lindex(queue, 0))
    redis.lpush(queue, message, message)
    fleet.add_workers("agents", "agents")
    await until(lambda: not redis.llen(queue))
    gates.open()
    assert (await run.result()).value == "a"
    assert gates.counts() == {"a": 1}


async def test_a_call_that_kills_its_workers_is_given_up(fleet):
    fleet.add_worker("--role", "runs")
    async with fleet.engine(max_attempts=2) as engine:
        workers = fleet.add_workers("agents", "agents", "agents")
        script = "return [await agent('kill -9 $PPID; sleep 9'), await agent('echo fine')]"
        run = await engine.start(script, meta=META, subagent_provider="sh")
        assert (await run.result()).value == [None, "fine"]
        assert "gave up after 2 lost attempts" in (await event_of(run, "agent-end")).error
    assert sum(worker.is_running for worker in workers) == 1


async def test_a_call_that_kills_its_workers_takes_no_other_call_or_run_with_it(fleet):
    worker = fleet.add_worker()
    async with fleet.engine(max_attempts=3) as engine:
        start = partial(engine.start, meta=META, subagent_provider="sh")
        script = "return await parallel(args.map(command => () => agent(command)))"
        bystander = await start(script, args=["sleep 1; echo a"])
        culprit = await start(script, args=["kill -9 $PPID; sleep 9", "sleep 1; echo b"])
        for _ in range(3):
            await until(lambda: not worker.is_running)
            worker.spawn()
        assert (await bystander.result()).value == ["a"]
        assert (await culprit.result()).value == [None, "b"]


async def test_a_script_is_given_up_only_when_its_run_gets_nowhere(fleet, gates):
    async def replace_owner():
        fleet.owner_of(run).kill()
        heir = fleet.add_worker("--role", "runs")
        await until(lambda: fleet.owner_of(run) is heir)

    fleet.add_workers("runs", "agents")
    async with fleet.engine(max_attempts=2) as engine:
        script = gates.prelude + "return await Promise.all([gated('a'), gated('b')])"
        run = await engine.start(script, meta=META, subagent_provider="sh")
        await gates.reached("a", "b")
        await replace_owner()
        gates.open("a")
        await event_of(run, "agent-end")
        await replace_owner()

        fleet.owner_of(run).kill()
        assert "gave up after 2 lost attempts" in (await run.result()).error


async def test_sigterm_hands_runs_over_and_lets_calls_finish(fleet, gates, start_gated):
    old = fleet.add_worker()
    run = await half_done(gates, start_gated)
    new = fleet.add_worker()
    old.send(signal.SIGTERM)
    await until(lambda: fleet.owner_of(run) is new)
    assert old.is_running

    await assert_unharmed(run, gates)
    assert old.process.wait(30) == 0


async def test_a_call_that_outlasts_the_grace_is_handed_over_for_free(fleet, gates):
    old = fleet.add_worker(WFE_SHUTDOWN_GRACE_MS="0")
    async with fleet.engine(max_attempts=1) as engine:
        script = gates.prelude + "return await gated('a')"
        run = await engine.start(script, meta=META, subagent_provider="sh")
        await gates.reached("a")
        assert old.stop() == 0
        assert gates.still_running() == []
        fleet.add_worker()
        gates.open()
        assert (await run.result()).value == "a"


async def test_what_a_lost_attempt_spent_is_counted(fleet, engine, model):
    agents = fleet.add_workers("runs", "agents")[1]
    prompt = '[[draft "x"]] [[json 1]] [[sleep 1500]]'
    script = "return await agent(args, {schema: {type: 'integer'}})"
    run = await engine.start(script, meta=META, args=prompt)

    async def has_spent():
        return (await run.status()).usage.output_tokens

    await until(has_spent)
    agents.freeze()
    spent = await has_spent()
    agents.kill()
    fleet.add_worker("--role", "agents")
    result = await run.result()
    assert (result.value, result.usage.output_tokens) == (
        1,
        spent + 5,
    )  # It goes on from its draft.


async def test_a_fault_of_the_workers_own_fails_the_call_and_is_not_paid_for_again(
    fleet, engine, tmp_path
):
    program = tmp_path / "worker.py"
    program.write_text("""if True:
        from workflow_engine.cli.main import main
        from workflow_engine.runtime.calls import attempt
        attempt.result_of = lambda *_: 1 / 0
        main()""")
    worker = fleet.add_worker(command=[sys.executable, program, "worker"])
    run = await engine.start("return await agent('x')", meta=META, subagent_provider="echo")
    assert (await run.result()).agents_failed == 1
    assert "ZeroDivisionError" in (await event_of(run, "agent-end")).error
    assert await events_of(run, "agent-retry") == []
    worker.log.write_text("")  # its traceback was expected
