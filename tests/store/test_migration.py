"""A store that the last release of format 1 wrote, as make_sample.py describes it, opens whole."""

import json
import re
import time
from datetime import timedelta
from pathlib import Path

import pytest

from tests.store.make_sample import settings
from tests.support.waiting import until
from workflow_engine.client.reports import report_call

DAY_MS = timedelta(days=1) // timedelta(milliseconds=1)
SAMPLE = Path(__file__).with_name("format-1-fleet.json").read_text()
TIME = re.compile(r"\b(1\d{12})(\d{3})?\b")  # in milliseconds or microseconds


@pytest.fixture
def redis(fleet, model):
    """Holds the sample, as if it had been made between one and two days ago."""
    made_at = int(TIME.search(SAMPLE)[1])
    shift = ((int(time.time() * 1000) - made_at) // DAY_MS - 1) * DAY_MS
    shifted = TIME.sub(lambda found: f"{int(found[1]) + shift}{found[2] or ''}", SAMPLE)
    for command in json.loads(shifted):
        fleet.redis.client.execute_command(*command)
    fleet.settings = settings(model)
    return fleet.redis.client


async def test_every_run_and_schedule_goes_on_and_nothing_is_paid_for_again(fleet, redis, model):
    async def value_of(name):
        return (await (await engine.attach(ids[name])).result()).value

    async def new_fires():
        fires = (await engine.schedules.get("hourly")).fires
        return len(fires) > 1 and fires[0].status == "completed" and fires

    async with fleet.engine() as engine:
        assert redis.get("wfe:format") == b"2"
        ids = {run.name: run.run_id async for run in engine.runs()}  # the oldest of each name
        assert await value_of("ended") == [{"n": 1}, None]
        transcript = (await report_call(engine, ids["ended"], 1)).transcript
        assert [step["role"] for step in transcript] == ["assistant", "retry"]
        assert json.loads(transcript[0]["text"].removeprefix("final_result")) == {"n": "é😀"}

        fleet.new_worker("--role", "agents", "--pool", "late").spawn()
        fleet.add_worker()
        prompts = {
            "timer": ["paid", "timer"],
            "limited": ["paid", *(f"limited {n}" for n in (1, 2, 3, 4))],
            "budgeted": ["paid", *(f"budgeted {n}" for n in (1, 2, 3))],
            "queued": ["paid", "queued"],
            "unclaimed": ["unclaimed"],
            "failed": ["paid", "failed"],
        }
        ids["failed"] = (await engine.resume(ids["failed"])).id
        for name, asked in prompts.items():
            assert await value_of(name) == [f"re: {prompt}" for prompt in asked]

        assert (await until(new_fires))[-1].cause == "trigger"
        paused = await engine.schedules.get("paused")
        assert paused.paused and not paused.fires
        for name in ("hourly", "paused"):
            await engine.schedules.remove(name)

    requests = model.stats()["prompts"]
    assert requests.pop("scheduled")
    assert requests == {
        prompt: 1 for asked in prompts.values() for prompt in asked if prompt != "paid"
    }


def test_a_live_worker_of_format_1_is_named_and_the_store_is_left_alone(fleet, redis):
    [(worker_id, text)] = redis.hgetall("wfe:workers").items()
    signs = json.loads(text)
    with redis.pubsub() as presence:
        presence.subscribe(b"wfe:worker:" + worker_id)
        presence.get_message(timeout=60)
        redis.hset("wfe:workers", worker_id, json.dumps(signs | {"beat": signs["beat"] * 2}))
        before = {key: redis.dump(key) for key in redis.keys("wfe:{*")}
        for command in ("list", "worker"):
            done = fleet.lab.wfe(command)
            assert done.returncode
            assert f"with stored format 1, are using it ({signs['name']}). Stop" in done.stderr
    assert redis.get("wfe:format") == b"1"
    assert before == {key: redis.dump(key) for key in redis.keys("wfe:{*")}
    redis.flushall()
