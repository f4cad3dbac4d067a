"""A model that is busy or down is waited for, across the fleet, and no answer is lost."""

import json

import pytest

from tests.support.lab import META, mock_settings
from tests.support.model_server import MockModel
from tests.support.waiting import until

pytestmark = pytest.mark.slow

FAN_OUT = """return await parallel(Array.from({length: args.count}, (_, i) => () =>
    agent(`${args.prompt ?? ''} ${i}`)))"""
BACKDATE = """local record = cjson.decode(redis.call('HGET', KEYS[1], ARGV[1]))
    record[ARGV[2]] = record[ARGV[2]] - 3600000
    redis.call('HSET', KEYS[1], ARGV[1], cjson.encode(record))"""


def requests(model):
    return sum(model.stats()["prompts"].values())


def add_worker(fleet, model, keys=""):
    fleet.add_worker(settings=mock_settings(model) + keys)


def alias(name, model, keys="", model_id="openai-chat:mock"):
    return f'\n[models.{name}]\nid = "{model_id}"\nbase_url = "{model.base_url}"\n{keys}\n'


async def value_of(engine, script, **options):
    return (await (await engine.start(script, meta=META, **options)).result()).value


def end_pauses(fleet):
    for key in fleet.redis.client.keys("wfe:rate-limit:*:pause"):
        fleet.redis.client.delete(key)


async def test_a_fan_out_slows_to_the_models_rate(fleet, engine, model):
    add_worker(fleet, model, "max_retries = 0")
    model.set_rate(600)
    assert None not in await value_of(engine, FAN_OUT, args={"count": 8})
    assert requests(model) - 8 <= 16


@pytest.mark.parametrize("status", [529, 504])
async def test_an_outage_loses_no_answer(fleet, engine, model, status):
    add_worker(fleet, model, "max_retries = 0")
    model.set_outage(status)
    run = await engine.start(FAN_OUT, meta=META, args={"count": 8})
    await until(lambda: requests(model) > 8)
    assert await value_of(engine, "return await agent('x', {timeoutMs: 300}) ?? 'late'") == "late"
    model.set_outage(0)
    assert (await run.result()).value == [f"re:  {i}" for i in range(8)]


async def test_an_hour_with_no_answer_stops_the_run_until_it_is_resumed(fleet, engine, model):
    add_worker(fleet, model)
    model.set_outage(529)
    run = await engine.start(FAN_OUT, meta=META, args={"count": 4})
    await until(lambda: fleet.redis.client.keys("wfe:rate-limit:*:pause"))
    [health] = [name for name in fleet.redis.client.hkeys("wfe:fleet") if b"health" in name]
    fleet.redis.client.eval(BACKDATE, 1, "wfe:fleet", health, "failingSince")
    fleet.redis.client.eval(BACKDATE, 1, f"wfe:{{{run.id}}}:run", "record", "startedAt")
    result = await run.result()
    assert result.error_code == "AGENT_RESULT"
    assert "no answer has come for an hour" in result.error
    model.set_outage(0)
    resumed = await engine.resume(run.id)
    assert (await resumed.result()).value == [f"re:  {i}" for i in range(4)]


async def test_a_request_that_alone_fails_is_given_up(fleet, engine, model):
    add_worker(fleet, model, "max_retries = 1")
    assert await value_of(engine, "return await agent('[[status 500]]') ?? 'failed'") == "failed"
    assert model.stats()["prompts"]["[[status 500]]"] == 3


async def test_a_day_long_retry_after_holds_for_a_minute_and_says_so(fleet, engine, model):
    add_worker(fleet, model)
    busy = await engine.start("await agent('[[busy 1]] [[after 86400]]')", meta=META)
    [pause] = await until(lambda: fleet.redis.client.keys("wfe:rate-limit:*:pause"))
    assert fleet.redis.client.pttl(pause) <= 60_001
    later = await engine.start("return await agent('later')", meta=META)
    record = f"wfe:{{{later.id}}}:run", "record"
    await until(lambda: json.loads(fleet.redis.client.hget(*record)).get("holdup"))
    assert (await later.status()).holdup == "openai-chat:mock is busy (HTTP 429: mock 429)"
    end_pauses(fleet)
    assert (await later.result()).value == "re: later"
    await busy.dispose()


async def test_the_strictest_alias_limits_them_all(fleet, engine, model):
    keys = alias("strict", model, "max_concurrent = 2") + alias("lax", model, "max_concurrent = 9")
    add_worker(fleet, model, keys)
    script = """return await parallel(['mock', 'lax', 'strict'].flatMap(model =>
        [1, 2, 3].map(() => () => agent('[[gather 2]] [[sleep 100]]', {model}))))"""
    assert None not in await value_of(engine, script)
    assert model.stats()["peak"] == 2


@pytest.mark.parametrize("trouble", ["outage", "quota"])
async def test_a_fallback_answers_at_its_own_prices_and_limits(fleet, engine, model, trouble):
    with MockModel() as spare:
        keys = "max_concurrent = 1\nprices = {input = 0, output = 1e5}"
        add_worker(fleet, model, 'fallback = ["spare"]' + alias("spare", spare, keys, "openai:b"))
        model.set_outage(529) if trouble == "outage" else model.set_quota(0)
        run = await engine.start(FAN_OUT, meta=META, args={"count": 4, "prompt": "[[sleep 50]]"})
        result = await run.result()
        assert None not in result.value
        assert (requests(spare), spare.stats()["peak"], result.usage.cost_usd) == (4, 1, 2)
    assert [row["name"] for row in fleet.lab.json("show", run.id)["byModel"]] == ["openai:b"]


async def test_a_cap_neither_makes_a_run_serial_nor_cuts_a_long_answer(fleet, engine, model):
    add_worker(fleet, model)
    args = {"count": 8, "prompt": "[[gather 8]]"}
    assert None not in await value_of(engine, FAN_OUT, args=args, budget=40_000)
    run = await engine.start("return await agent('[[long 9000]]')", meta=META, budget=40_000)
    result = await run.result()
    assert (result.value, result.usage.output_tokens) == ("re: [[long 9000]]", 4096 + 9000)
