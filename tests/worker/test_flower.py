"""Flower's picture of the tasks agrees with the ledger."""

import ast
import base64
import json
import signal
from urllib.request import Request

import pytest

from tests.support.lab import META
from tests.support.model_server import OPENER
from tests.support.nodes import free_port
from tests.support.waiting import event_of, events_of, until, wait_until

STATES = {"completed": "SUCCESS", "failed": "FAILURE", "error": "FAILURE", "cancelled": "REVOKED"}


class Flower:
    def __init__(self, fleet):
        self._port = free_port()
        fleet.add_flower(f"--port={self._port}", "--basic-auth=test:dummy")
        wait_until(fleet.redis.client.pubsub_numpat, "Flower to listen to events")

    def ask(self, path, data=None):
        login = {"Authorization": f"Basic {base64.b64encode(b'test:dummy').decode()}"}
        request = Request(f"http://127.0.0.1:{self._port}/api/{path}", data, login)
        with OPENER.open(request) as response:
            return json.load(response)

    async def agrees_with(self, run):
        expected = {run.id: STATES[(await run.result()).stop_reason]}
        expected |= {e.child_id: STATES[e.outcome] for e in await events_of(run, "agent-end")}

        def states():
            return {id: task["state"] for id, task in self.ask("tasks").items() if run.id in id}

        await until(lambda: states() == expected, expected)


@pytest.fixture
def flower(fleet):
    return Flower(fleet)


async def test_a_task_shows_its_run_phase_label_model_and_tokens(fleet, engine, flower):
    fleet.add_worker()
    script = "phase('Scan'); await agent('[[fail]]'); return agent('a\\nsecret', {label: 'L'})"
    run = await engine.start(script, meta=META)
    await flower.agrees_with(run)

    tasks = flower.ask(f"tasks?search={run.id}")
    task = tasks[f"{run.id}-2"]
    assert ast.literal_eval(task["kwargs"]) == {"label": "L", "phase": "Scan", "model": "mock"}
    assert task["result"] == "completed, openai-chat:mock, 10 tokens in, 5 out"
    assert task["parent_id"] == run.id and len(tasks[run.id]["children"]) == 2
    assert "HTTP 400" in tasks[f"{run.id}-1"]["exception"]
    assert "secret" not in json.dumps(tasks)


async def test_no_task_stays_started_after_a_death_or_a_cancel(fleet, flower, gates, start_gated):
    first = fleet.add_workers("runs", "agents")[1]
    run = await start_gated(
        "await agent('true'); await parallel([...'abcd'].map(name => () => gated(name)))",
        max_concurrent_agents=3,
    )
    await gates.reached(*"abc")
    first.kill()
    await until(lambda: flower.ask("tasks").get(f"{run.id}-2", {}).get("state") == "RETRY")

    second = fleet.add_worker("--role", "agents", "--concurrency", 1)
    retried = await event_of(run, "agent-retry")
    gates.open(retried.label)
    await event_of(run, "agent-retry", count=2)
    second.kill()
    await run.cancel()
    await flower.agrees_with(run)


async def test_a_worker_that_is_stopping_still_tells_of_each_end(fleet, flower, gates, start_gated):
    stopping = fleet.add_workers("runs", "agents")[1]
    run = await start_gated("await Promise.all([gated('a'), gated('b')])")
    await gates.reached("a", "b")
    stopping.send(signal.SIGTERM)
    await until(lambda: "Warm shutdown" in stopping.logs())

    gates.open("a")
    await until(lambda: flower.ask("tasks").get(f"{run.id}-1", {}).get("state") == "SUCCESS")
    gates.open("b")
    await flower.agrees_with(run)


async def test_revoking_fails_a_call_and_cancels_a_run(fleet, flower, gates, start_gated):
    fleet.add_worker()
    run = await start_gated("log(`${await gated('a')}`); await gated('b')")
    await gates.reached("a")
    flower.ask(f"task/revoke/{run.id}-1?terminate=true", b"")
    assert (await event_of(run, "log")).message == "null"
    await gates.reached("b")

    flower.ask(f"task/revoke/{run.id}", b"")

    assert (await run.result()).stop_reason == "cancelled"
    await flower.agrees_with(run)
    await until(lambda: not gates.still_running())


async def test_a_worker_tells_of_the_end_of_each_run_that_returns_at_once(fleet, engine):
    worker = fleet.add_worker()
    for _ in range(40):  # The end races with the worker's subscription to the ledger.
        await (await engine.start("return 1", meta=META)).result()
    await until(lambda: worker.logs().count("succeeded") + worker.logs().count("stopped") == 40)
    assert "stopped" not in worker.logs()
