"""Starting, cancelling and disposing of runs, and listening to them."""

import asyncio
import pickle
from datetime import timedelta

import pytest

from tests.support.lab import META
from tests.support.waiting import event_of, events_of, until
from workflow_engine import (
    Engine,
    InvalidArgumentError,
    InvalidScriptError,
    RunNotFoundError,
    StoreUnavailableError,
    WorkflowError,
)

ECHO = {"meta": META, "subagent_provider": "echo"}
THREE_GATES = "return await Promise.all(['a', 'b', 'c'].map(name => gated(name)))"


async def outcomes(run):
    return {end.label: end.outcome for end in await events_of(run, "agent-end")}


async def test_cancel_stops_children_on_every_worker(fleet, gates, start_gated):
    fleet.add_worker("--concurrency", 1)
    fleet.add_worker("--concurrency", 1)
    run = await start_gated(THREE_GATES)
    await gates.reached("a", "b")

    await run.cancel("first")
    await run.cancel("second")
    await run.dispose()

    result = await run.result()
    assert (result.stop_reason, result.error_code, result.value) == ("cancelled", "CANCELLED", None)
    assert result.error.endswith("first")
    assert result.agents_started == 3
    assert await outcomes(run) == {"a": "cancelled", "b": "cancelled"}
    assert gates.still_running() == []


async def test_cancel_hangs_up_on_the_model(fleet, engine, model):
    fleet.add_worker()
    run = await engine.start("await agent('[[sleep 100000]]')", meta=META)
    await until(lambda: model.stats()["open"])
    await run.cancel()
    await until(lambda: model.stats()["abandoned"] == 1)


async def test_cancel_kills_a_script_that_ignores_it(fleet, engine):
    worker = fleet.add_worker()
    async with fleet.engine(sync_timeout_ms=1_000_000) as patient:
        run = await patient.start("await agent('x'); for (;;) {}", **ECHO)
        await event_of(run, "agent-end")
        await run.cancel()
        assert (await run.result()).stop_reason == "cancelled"
    await until(lambda: all(process.status() != "running" for process in worker.script_processes()))


async def test_cancel_needs_no_live_worker(fleet, gates, start_gated):
    worker = fleet.add_worker()
    run = await start_gated(THREE_GATES)
    await gates.reached("a", "b", "c")
    worker.kill()

    await run.cancel()

    assert (await run.result()).stop_reason == "cancelled"
    assert await outcomes(run) == dict.fromkeys("abc", "cancelled")


async def test_a_run_cancelled_before_it_starts_never_runs_its_body(fleet, engine):
    signal = asyncio.Event()
    queued = await engine.start("log('ran')", signal=signal, **ECHO)
    signal.set()
    await queued.result()
    fleet.add_worker()
    signalled = await engine.start("log('ran')", signal=signal, **ECHO)
    await (await engine.start("", **ECHO)).result()

    for run in (queued, signalled):
        assert [event.type async for event in run.events()] == ["workflow/start", "workflow/end"]
        assert (await run.result()).stop_reason == "cancelled"


async def test_the_first_outcome_wins(fleet, engine):
    fleet.add_worker()
    run = await engine.start("return 1", **ECHO)
    await run.result()
    await run.cancel()
    await run.dispose()
    await run.dispose()
    assert (await (await engine.attach(run.id)).result()).value == 1


async def test_unawaited_children_are_cancelled_when_the_run_settles(fleet, gates, start_gated):
    fleet.add_worker()
    async with await start_gated("gated('stray'); return await gated('a')") as run:
        await gates.reached("stray", "a")
        gates.open("a")
        assert (await run.result()).value == "a"
    assert await outcomes(run) == {"stray": "cancelled", "a": "completed"}
    assert gates.still_running() == []


async def test_only_leaving_a_started_runs_block_stops_it(fleet, gates):
    fleet.add_worker()
    async with fleet.engine() as first:
        run = await first.start(gates.prelude + THREE_GATES, meta=META, subagent_provider="sh")
        async with await first.start("await new Promise(r => setTimeout(r, 1e9))", **ECHO) as other:
            pass
        assert (await other.result()).stop_reason == "cancelled"
    async with fleet.engine() as second:
        async with await second.attach(run.id) as attached:
            assert attached.meta.name == "test"
        gates.open()
        assert (await attached.result()).value == ["a", "b", "c"]


async def test_listeners_are_isolated(fleet, engine, caplog):
    def meddle(event):
        event.meta.name = "changed"
        raise RuntimeError("from a listener")

    async def fail_later(_):
        raise RuntimeError("from an async listener")

    seen, removed = [], []
    engine.on("workflow/start", meddle)
    engine.on("workflow/log", fail_later)
    engine.on("*", seen.append)
    engine.on("*", removed.append)()
    fleet.add_worker()

    result = await (await engine.start("log('x'); return await agent('a')", **ECHO)).result()

    assert result.value == "a"
    kinds = [event.type.removeprefix("workflow/") for event in seen]
    assert kinds == ["start", "log", "agent-start", "agent-end", "end"]
    assert (seen[0].meta.name, removed) == ("test", [])
    assert "from a listener" in caplog.text and "from an async listener" in caplog.text


async def test_every_child_is_attributed_to_the_parent(fleet, engine):
    fleet.add_worker()
    script = "return await agent('echo $WORKFLOW_PARENT $WORKFLOW_CHILD_ID')"
    run = await engine.start(script, meta=META, parent="chat-7", subagent_provider="sh")
    start = await event_of(run, "agent-start")
    assert (await event_of(run, "start")).parent == start.parent == "chat-7"
    assert (await run.result()).value == f"chat-7 {start.child_id}"


async def test_a_run_may_lower_the_agent_cap(fleet, engine):
    fleet.add_worker()
    run = await engine.start("for (;;) await agent('x')", max_total_agents=2, **ECHO)
    result = await run.result()
    assert (result.error_code, result.agents_started) == ("AGENT_CAP", 2)


async def test_a_small_run_is_not_stuck_behind_a_huge_one(fleet, gates, start_gated):
    fleet.add_worker("--concurrency", 2)
    await start_gated("await Promise.all(Array.from({length: 500}, (_, i) => gated(`huge${i}`)))")
    await gates.reached("huge0", "huge1")
    small = await start_gated("return await agent('echo small')")
    await until(lambda: fleet.redis.client.llen("wfe.agents.default"))
    gates.open("huge0")
    assert (await small.result()).value == "small"


async def test_calls_spread_to_a_worker_that_joins_later(fleet, gates, start_gated):
    fleet.add_worker("--concurrency", 1)
    await start_gated(THREE_GATES)
    await gates.reached("a")
    fleet.add_worker("--role", "agents")
    await gates.reached("a", "b", "c")


async def test_a_call_ends_at_its_deadline(fleet, engine, model):
    fleet.add_worker()
    script = "await agent('warm'); return await agent('[[trickle]]', {timeoutMs: 500})"
    run = await engine.start(script, meta=META)
    assert (await run.result()).value is None
    assert "timed out after 500 ms" in (await event_of(run, "agent-end", seq=2)).error


async def test_a_key_makes_a_start_idempotent(engine):
    first, second = await asyncio.gather(*(engine.start("1", key="k {x}", **ECHO) for _ in "12"))
    assert first.id == second.id
    with pytest.raises(WorkflowError, match=f"belongs to run {first.id}"):
        await engine.start("2", key="k {x}", **ECHO)
    assert len([run async for run in engine.runs()]) == 1


async def test_pruning_spares_runs_that_are_young_or_still_going(fleet, engine):
    ended, going = [await engine.start("", **ECHO) for _ in "12"]
    await ended.dispose()
    assert await engine.prune(timedelta(hours=1)) == []
    assert await engine.prune(timedelta(seconds=-1)) == [ended.id]
    assert [run.run_id async for run in engine.runs()] == [going.id]
    with pytest.raises(WorkflowError, match="still going"):
        await engine.delete(going.id)


async def test_a_worker_with_a_retention_prunes(fleet, engine):
    await (await engine.start("", **ECHO)).dispose()
    fleet.add_worker(WFE_RETENTION_DAYS="1e-9")
    await until(lambda: not fleet.leaked_keys())


@pytest.mark.parametrize(
    ("options", "code", "text"),
    [
        ({"meta": None}, "META_INVALID", "invalid meta"),
        ({"meta": META | {"whenToUse": "\ud83d"}}, "META_INVALID", "whenToUse"),
        ({"args": {"a": [float("nan")]}}, "INVALID_ARGUMENT", "args.a[0]"),
        ({"subagent_provider": "nope"}, "AGENT_START", "unknown provider 'nope'"),
        ({"subagent_provider": None}, "AGENT_START", "no model is configured"),
        ({"subagent_provider": None, "model": "gpt"}, "AGENT_START", "unknown model 'gpt'"),
        ({"max_total_agents": 1001}, "INVALID_ARGUMENT", "above the configured 1000"),
        ({"max_total_agents": 0}, "INVALID_ARGUMENT", "max_total_agents"),
        ({"colour": "red"}, "INVALID_ARGUMENT", "colour"),
    ],
)
async def test_a_refusal_leaves_no_run(engine, options, code, text):
    with pytest.raises(WorkflowError) as refusal:
        await engine.start("return agent('x')", **ECHO | options)
    assert refusal.value.code == code and text in refusal.value.message
    assert [run async for run in engine.runs()] == []


async def test_a_script_with_no_agent_needs_no_model(fleet, engine):
    fleet.add_worker(settings="", WFE_ALLOW="shell")
    run = await engine.start("return (await shell('echo hi')).stdout", meta=META, allow=["shell"])
    assert (await run.result()).value == "hi\n"


async def test_a_start_that_is_given_up_during_an_outage_does_not_go_on_afterwards(fleet):
    redis = fleet.redis.client
    async with fleet.engine(dispose_grace_ms=0) as engine:
        accept = engine.host.accept

        async def accept_and_pause(*args, **options):
            await accept(*args, **options)
            redis.client_pause(60_000, all=False)

        engine.host.accept = accept_and_pause
        starting = asyncio.create_task(engine.start("", **ECHO))
        await until(lambda: redis.info("clients")["blocked_clients"])
        starting.cancel()
        await asyncio.wait([starting])
        redis.client_unpause()

        async def statuses():
            return [run.status async for run in engine.runs()] == ["cancelled"]

        await until(statuses)


async def test_a_start_that_is_interrupted_leaves_no_run_going(fleet, engine):
    starting = asyncio.create_task(engine.start("", workspace="none", **ECHO))
    while not fleet.redis.client.exists("wfe:runs"):  # noqa: ASYNC110
        await asyncio.sleep(0)  # one turn of the loop, so that the reply has not yet been read
    assert starting.cancel()
    await asyncio.wait([starting])
    assert (await anext(engine.runs())).status == "cancelled"


async def test_a_dry_run_ends_however_long_its_timers(fleet, engine):
    fleet.add_worker()
    script = """for (let i = 0; i < 12; i++)
            await new Promise(f => setTimeout(f, Number.MAX_SAFE_INTEGER))
        return await agent('x')"""
    run = await engine.start(script, meta=META, dry_run=True)
    assert (await run.result()).value == "x"


async def test_errors_can_be_caught_by_cause(engine):
    with pytest.raises(RunNotFoundError):
        await engine.attach("0" * 16)
    with pytest.raises(InvalidScriptError):
        await engine.start("return (", meta=META)
    with pytest.raises(InvalidArgumentError) as caught:
        await engine.start("", meta=META, budget=-1)
    assert type(pickle.loads(pickle.dumps(caught.value))) is InvalidArgumentError
    with pytest.raises(StoreUnavailableError):
        async with Engine(redis_url="unix:///no/such/socket"):
            pass
