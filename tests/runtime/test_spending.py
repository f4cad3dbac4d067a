"""Budgets, cost caps and each model's limits hold across the fleet."""

import asyncio

import pytest

from tests.support.lab import META, mock_settings
from tests.support.waiting import event_of, events_of, until
from workflow_engine import WorkflowError

FAN_OUT = """return await parallel(Array.from({length: args.count}, (_, i) => () =>
    agent(`${args.prompt ?? ''} ${i}`, args.options ?? {})))"""


def requests(model):
    return sum(model.stats()["prompts"].values())


def add_workers(fleet, model, count, keys="", *words):
    """`keys` are further lines of the mock model's alias."""
    settings = mock_settings(model) + keys
    for worker in [fleet.new_worker(*words, settings=settings).spawn() for _ in range(count)]:
        worker.ready()


async def test_no_request_starts_once_the_budget_is_spent(fleet, engine, model):
    add_workers(fleet, model, 2, "max_output_tokens = 50")
    first = await engine.start(FAN_OUT, meta=META, args={"count": 260}, budget=1000)
    result = await first.result()
    assert (result.error_code, result.usage.output_tokens) == ("BUDGET_EXCEEDED", 1000)
    assert requests(model) == 200
    assert model.stats()["peak"] <= 1000 // 50
    assert sum(end.outcome == "completed" for end in await events_of(first, "agent-end")) == 200

    second = await engine.resume(first.id, budget=2000)
    assert (await second.result()).value == [f"re:  {i}" for i in range(260)]
    assert requests(model) == 260


async def test_the_last_request_may_write_only_what_is_left(fleet, engine, model):
    add_workers(fleet, model, 1)
    script = """await agent('a'); log(`${[budget.total, budget.spent(), budget.remaining()]}`)
        await agent('[[finish "length"]]')"""
    run = await engine.start(script, meta=META, budget=12)
    assert (await run.result()).error_code == "BUDGET_EXCEEDED"
    assert (await event_of(run, "log")).message == "12,5,7"
    body = model.last_request()["body"]
    assert body.get("max_completion_tokens", body.get("max_tokens")) == 7


async def test_a_lost_request_is_charged_in_full(fleet, engine, model):
    fleet.add_worker("--role", "runs")
    add_workers(fleet, model, 1, "", "--role", "agents")
    run = await engine.start("await agent('[[sleep 100000]]')", meta=META, budget=100)
    await until(lambda: requests(model))
    fleet.workers[-1].kill()
    add_workers(fleet, model, 1, "", "--role", "agents")
    assert (await run.result()).error_code == "BUDGET_EXCEEDED"
    assert requests(model) == 1


@pytest.mark.parametrize(
    ("prompt", "error_code", "sent"),
    [("[[drop 1]]", "BUDGET_EXCEEDED", 1), ("[[busy 1]] [[after 0]]", None, 2)],
)
async def test_a_lost_response_is_charged_in_full_and_a_refusal_is_free(
    fleet, engine, model, prompt, error_code, sent
):
    add_workers(fleet, model, 1)
    run = await engine.start("await agent(args)", meta=META, args=prompt, budget=100)
    assert ((await run.result()).error_code, requests(model)) == (error_code, sent)


async def test_a_cost_cap_holds_and_the_report_splits_the_cost(fleet, engine, model):
    add_workers(fleet, model, 2, "max_output_tokens = 5\nprices = {input = 0, output = 1e5}")
    args = {"count": 40, "options": {"phase": "Wide"}}
    run = await engine.start(FAN_OUT, meta=META, args=args, max_cost=5)
    result = await run.result()
    assert (result.error_code, result.usage.cost_usd, requests(model)) == ("BUDGET_EXCEEDED", 5, 10)
    report = fleet.lab.json("show", run.id)
    for group, name in [("byPhase", "Wide"), ("byModel", "openai-chat:mock")]:
        assert [(row["name"], row["usage"]["costUsd"]) for row in report[group]] == [(name, 5)]


async def test_a_cost_cap_that_could_not_hold_is_refused(fleet, engine):
    fleet.add_worker()
    for options, text in [({}, "no price is known"), ({"subagent_provider": "sh"}, "no cost")]:
        with pytest.raises(WorkflowError, match=text):
            await engine.start("agent('x')", meta=META, max_cost=1, **options)
    await engine.plan("agent('x')", meta=META, max_cost=1, model="openai-chat:gpt-4o")


async def test_a_model_never_sees_more_calls_at_once_than_its_limit(fleet, engine, model):
    add_workers(fleet, model, 3, "max_concurrent = 5")
    args = [{"count": 30, "prompt": f"[[gather 5]] [[sleep 50]] {name}"} for name in "ab"]
    runs = [await engine.start(FAN_OUT, meta=META, args=each) for each in args]
    for run in runs:
        assert None not in (await run.result()).value
    assert (model.stats()["peak"], requests(model)) == (5, 60)


SECOND_MODEL = '\n[models.other]\nid = "openai-chat:other"\nbase_url = "{}"\n'


async def test_calls_that_wait_for_one_model_do_not_block_another(fleet, engine, model):
    keys = "max_concurrent = 1" + SECOND_MODEL.format(model.base_url)
    add_workers(fleet, model, 1, keys, "--concurrency", 2)
    script = """for (let i = 0; i < 50; i++) agent(`[[sleep 100000]] ${i}`)
        return await agent('free', {model: 'other'})"""
    run = await engine.start(script, meta=META)
    assert (await run.result()).value == "re: free"
    assert len(await events_of(run, "agent-start")) == 2


async def test_runs_take_turns_at_a_limited_model(fleet, engine, model):
    add_workers(fleet, model, 1, "max_concurrent = 1")
    huge = await engine.start(FAN_OUT, meta=META, args={"count": 900, "prompt": "[[sleep 100]]"})
    await event_of(huge, "agent-end")
    await (await engine.start("await agent('small')", meta=META)).result()
    assert len(await events_of(huge, "agent-end")) < 100


async def test_a_dead_workers_share_comes_back(fleet, engine, model):
    fleet.add_worker("--role", "runs")
    add_workers(fleet, model, 2, "max_concurrent = 1", "--role", "agents")
    run = await engine.start("await agent('[[sleep 100000]]')", meta=META)
    await until(lambda: requests(model) == 1)
    fleet.worker_named((await event_of(run, "agent-start")).worker).kill()
    await until(lambda: requests(model) == 2)


async def test_requests_are_spaced_across_workers(fleet, engine, model):
    add_workers(fleet, model, 2, "requests_per_minute = 300")
    run = await engine.start(FAN_OUT, meta=META, args={"count": 16})
    await run.result()
    start, end = await event_of(run, "start"), await event_of(run, "end")
    assert end.time - start.time >= 15 * 200
    await until(lambda: not fleet.redis.client.keys("wfe:rate-limit:*"))


async def test_a_429_holds_back_every_workers_calls_to_that_model_alone(fleet, engine, model):
    add_workers(fleet, model, 2, SECOND_MODEL.format(model.base_url))
    busy = await engine.start("await agent('[[busy 1]] [[after 600]]')", meta=META)
    [pause] = await until(lambda: fleet.redis.client.keys("wfe:rate-limit:*:pause"))
    held = await engine.start(FAN_OUT, meta=META, args={"count": 10})
    await until(lambda: fleet.redis.client.zcard(pause.replace(b"pause", b"parked")) == 10)
    await (await engine.start("await agent('x', {model: 'other'})", meta=META)).result()
    assert model.stats()["models"] == {"mock": 1, "other": 1}

    fleet.redis.client.delete(pause)
    assert None not in (await asyncio.wait_for(held.result(), 60)).value
    await busy.dispose()
