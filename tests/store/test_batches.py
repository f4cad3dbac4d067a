"""A request that fails takes no other request of its batch with it."""

import asyncio
import math

import pytest
from msgspec.structs import replace
from redis import ResponseError

from tests.support.lab import META
from workflow_engine.core.results import Usage
from workflow_engine.store.entries import CallEnded, CallResult
from workflow_engine.store.records import Claim, CommitBase, ScheduleCall


async def running_call(engine):
    """Does a worker's part by hand, and returns the claim on a new run's one call."""
    run, jobs = await engine.start("", meta=META, subagent_provider="echo"), engine.store.jobs
    script, call = (
        Claim(run_id=run.id, seq=seq, token=f"{run.id}{seq}", worker_id="w", worker="w")
        for seq in (0, 1)
    )
    await jobs.claim_run(script)
    text = '{"seq": 1, "prompt": "p", "label": "l"}'
    order = ScheduleCall(seq=1, label="l", call=text, digest="d", queue="wfe.agents.default")
    await jobs.commit(script, CommitBase(position=0, time=0, calls=0, notes=0), [], [order], None)
    await jobs.claim_call(call)
    return call


def stored(fleet, claim):
    return {
        key: fleet.redis.client.dump(key) for key in fleet.redis.client.keys(f"*{claim.run_id}*")
    }


@pytest.fixture
async def calls(engine):
    yield [await running_call(engine) for _ in range(3)]
    await engine.store.fleet.leave("w")


async def finish_together(engine, calls, usages):
    ending = CallResult(outcome="completed", value='"x"')
    finishing = (
        engine.store.jobs.finish(c, replace(ending, usage=u))
        for c, u in zip(calls, usages, strict=True)
    )
    outcomes = await asyncio.gather(*finishing, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [type(None), ResponseError, type(None)]
    for call in calls[::2]:
        record = await engine.store.runs.record(call.run_id)
        entries = [type(entry) async for entry in engine.store.runs.entries(call.run_id)]
        assert (record.open, record.length, entries[-1]) == (0, len(entries), CallEnded)


@pytest.mark.parametrize("cost", [math.inf, math.nan, 1e300])
async def test_a_number_that_cannot_be_stored_writes_nothing(fleet, engine, calls, cost):
    before = stored(fleet, calls[1])
    await finish_together(engine, calls, [None, Usage(cost_usd=cost), None])
    assert stored(fleet, calls[1]) == before


async def test_a_damaged_run_fails_alone(fleet, engine, calls):
    key = f"wfe:{{{calls[1].run_id}}}:jobs"
    job = fleet.redis.client.hget(key, 1)
    fleet.redis.client.hset(key, 1, "no JSON")
    await finish_together(engine, calls, [None] * 3)
    fleet.redis.client.hset(key, 1, job)


@pytest.mark.parametrize(
    ("reported", "kept"),
    [(math.inf, 1e9), (math.nan, None), (-1, None), (0.5, 0.5)],
)
def test_absurd_usage_is_bounded_before_it_is_stored(reported, kept):
    usage = Usage(input_tokens=10**30, output_tokens=-5, cost_usd=reported).bounded()
    assert usage == Usage(input_tokens=10**9, output_tokens=0, cost_usd=kept)
