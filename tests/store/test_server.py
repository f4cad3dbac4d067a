"""What the store asks of Redis, and what it keeps there."""

import asyncio
import json
from pathlib import Path

import pytest

from tests.support.lab import META
from tests.support.waiting import event_of, events_of, until
from workflow_engine import WorkflowError
from workflow_engine.store.store import Store

SAMPLE = Path(__file__).with_name("format-1.json")


async def refusal_of(fleet):
    with pytest.raises(WorkflowError) as refusal:
        async with fleet.engine():
            pass
    assert refusal.value.code == "STORE_UNAVAILABLE"
    return refusal.value.message


async def test_a_redis_that_could_evict_a_ledger_is_refused(fleet):
    fleet.redis.client.config_set("maxmemory-policy", "allkeys-lru")
    assert "Set maxmemory-policy to noeviction" in await refusal_of(fleet)
    fleet.redis.client.config_set("maxmemory-policy", "volatile-lru")


async def test_a_newer_format_is_refused_and_left_alone(fleet):
    fleet.redis.client.set("wfe:format", 3)
    assert "stored format 3" in await refusal_of(fleet)
    assert fleet.redis.client.set("wfe:format", 2, get=True) == b"3"


async def test_a_full_redis_refuses_starts_and_loses_no_result(fleet, engine, gates, start_gated):
    fleet.add_worker()
    run = await start_gated("return await gated('a')")
    await gates.reached("a")
    fleet.redis.client.config_set("maxmemory", 1)
    gates.open()
    with pytest.raises(WorkflowError, match="wfe prune"):
        await engine.start("", meta=META)
    await until(lambda: not gates.still_running())
    fleet.redis.client.config_set("maxmemory", 0)
    assert (await run.result()).value == "a"
    assert gates.counts() == {"a": 1}


async def test_redis_may_forget_its_scripts(fleet, engine):
    await engine.start("", meta=META, subagent_provider="echo")
    fleet.redis.client.script_flush()
    await engine.start("", meta=META, subagent_provider="echo")
    assert len([run async for run in engine.runs()]) == 2


async def test_stored_format_1_opens_whole(fleet, engine):
    """The sample has a run that ended, and one whose worker was killed during its second call."""
    for command in json.loads(SAMPLE.read_text()):
        fleet.redis.client.execute_command(*command)
    async with Store(fleet.redis.url):
        assert fleet.redis.client.get("wfe:format") == b"2"
    going, ended = [await engine.attach(run.run_id) async for run in engine.runs()]

    result = await ended.result()
    assert (result.value, result.agents_failed, result.items_dropped) == (["é😀", None, None], 1, 1)
    assert (await event_of(ended, "agent-end", seq=2)).error.endswith("code 3")

    fleet.add_worker()
    assert (await going.result()).value == ["one", "two"]
    resumed = await engine.resume(ended.id)
    assert (await resumed.result()).value == result.value
    assert [end.seq for end in await events_of(resumed, "agent-end") if end.reused] == [1]


async def test_a_run_can_be_cancelled_and_pruned_while_redis_is_full(fleet, gates, start_gated):
    fleet.add_worker()
    run = await start_gated("await gated('a')")
    await gates.reached("a")
    fleet.redis.client.config_set("maxmemory", 1)
    assert fleet.lab.json("cancel", run.id)["status"] == "cancelled"
    assert gates.still_running() == []
    assert fleet.lab.json("prune", run.id) == {"deleted": [run.id]}
    fleet.redis.client.config_set("maxmemory", 0)


async def test_a_refusal_during_a_reconnection_is_waited_out(fleet):
    redis = fleet.redis.client
    async with Store(fleet.redis.url.replace("/0", "/1")) as store:
        redis.acl_setuser("default", enabled=True, nopass=True, commands=["-select"])
        redis.client_kill_filter(_type="normal", skipme=True)
        asking = asyncio.create_task(store.fleet.workers())
        await until(redis.acl_log)
        redis.acl_setuser("default", enabled=True, nopass=True, commands=["+select"])
        assert await asking == []
