"""A person answers a run's questions, pauses it, and lets it go on with new limits."""

import os
import pty

import pytest

from tests.support.lab import META
from tests.support.waiting import events_of, until
from workflow_engine import WorkflowError

APPROVAL = """const draft = await agent('draft');
    const isApproved = await ask('Send ' + draft + '?', {schema: {type: 'boolean'}});
    return isApproved ? await agent('send') : 'kept';"""
TALKERS = """return await parallel(Array.from({length: args}, (_, i) => () =>
    agent(`${i} [[use ["list_files", {}]]] [[rounds 9]] [[sleep 50]]`)))"""


def requests(model):
    return sum(model.stats()["prompts"].values())


async def reaches(run, status):
    async def has_it():
        return (await run.status()).status == status

    await until(has_it, f"the run to be {status}")
    return await run.status()


async def is_parked(fleet, run):
    return b'"isParked":true' in fleet.redis.client.hget(f"wfe:{{{run.id}}}:run", "record")


async def test_a_question_survives_the_death_of_every_worker_and_of_redis(fleet, engine, model):
    worker = fleet.add_worker()
    run = await engine.start(APPROVAL, meta=META)
    summary = await reaches(run, "waiting")
    assert f"wfe answer {run.id} 2" in summary.holdup
    await until(lambda: is_parked(fleet, run))

    worker.kill()
    fleet.redis.kill()
    fleet.redis.start()
    assert fleet.lab.json("show", run.id)["questions"] == [
        {"seq": 2, "question": "Send re: draft?", "schema": {"type": "boolean"}}
    ]
    assert fleet.lab.wfe("answer", run.id, 2, "yes").returncode == 0
    fleet.add_worker()
    assert ((await run.result()).value, requests(model)) == ("re: send", 2)

    resumed = await engine.resume(run.id)
    assert ((await resumed.result()).value, requests(model)) == ("re: send", 2)


async def test_a_refused_answer_or_pause_changes_nothing(fleet, engine):
    fleet.add_worker()
    run = await engine.start(APPROVAL, meta=META)
    await reaches(run, "waiting")
    with pytest.raises(WorkflowError, match="does not fit the question's schema"):
        await run.answer(2, "perhaps")
    with pytest.raises(WorkflowError, match="has no question 1"):
        await run.answer(1, True)
    await run.answer(2, False)
    with pytest.raises(WorkflowError, match="is closed"):
        await run.answer(2, True)
    assert (await run.result()).value == "kept"
    with pytest.raises(WorkflowError, match="cannot be paused, as its status is completed"):
        await run.pause()


async def test_an_unanswered_question_gives_null_and_is_asked_again_on_resume(fleet, engine):
    fleet.add_worker()
    run = await engine.start("return [await ask('Well?', {timeoutMs: 1500})]", meta=META)
    result = await run.result()
    assert (result.value, result.agents_failed) == ([None], 0)
    resumed = await engine.resume(run.id)
    await reaches(resumed, "waiting")
    await resumed.cancel()
    assert (await resumed.status()).questions == []


async def test_a_schema_that_cannot_be_used_stops_the_run(fleet, engine):
    fleet.add_worker()
    script = "await ask('Well?', {schema: {type: 'string', pattern: '('}})"
    assert "schema" in (await (await engine.start(script, meta=META)).result()).error


def test_a_dry_run_fills_in_answers(lab):
    done = lab.run("return typeof await ask('Go?', {schema: {type: 'boolean'}})", "--dry-run")
    assert (done.returncode, done.stdout) == (0, "boolean\n")


def test_a_question_is_answered_at_the_terminal(lab):
    script = lab.write(
        "script.js", "return 2 * await ask('How many?', {schema: {type: 'integer'}})"
    )
    keyboard, terminal = pty.openpty()

    def take_terminal():
        os.setsid()
        os.close(os.open(os.ttyname(terminal), os.O_RDWR))

    with lab.spawn("run", script, stdin=terminal, preexec_fn=take_terminal) as process:
        assert any("Type your answer" in line for line in process.stderr)
        os.write(keyboard, b"lots\n")
        assert any("does not fit" in line for line in process.stderr)
        os.write(keyboard, b"21\n")
        assert process.communicate()[0] == "42\n"
    os.close(keyboard)
    os.close(terminal)


async def test_a_pause_and_a_resume_repeat_no_request(fleet, engine, model, tmp_path):
    (folder := tmp_path / "project").mkdir()
    for _ in range(2):
        fleet.add_worker(settings=f'workspaces = ["{folder}"]\n{fleet.settings}')
    run = await engine.start(TALKERS, meta=META, args=6, workspace=folder, max_concurrent_agents=4)
    await until(lambda: requests(model) >= 8)
    await run.pause()
    assert fleet.lab.json("pause", run.id)["status"] == "paused"
    await until(lambda: is_parked(fleet, run))
    assert requests(model) < 60

    with pytest.raises(
        WorkflowError, match="only its budget and caps can change, and not its model"
    ):
        await engine.resume(run.id, model="other")
    resumed = await engine.resume(run.id, budget=100_000)
    result = await resumed.result()
    assert (resumed.id, result.agents_failed, len(result.value)) == (run.id, 0, 6)
    assert requests(model) == 60
    assert await events_of(run, "agent-retry") == []


async def test_pause_after_forecasts_and_a_replay_sees_each_budget_in_its_place(
    fleet, engine, model
):
    worker = fleet.add_worker()
    script = """const before = budget.total;
        await parallel(Array.from({length: 10}, (_, i) => () => agent(`${before} ${i}`)));
        await ask(`Had ${budget.total}`);
        return [before, budget.total];"""
    run = await engine.start(script, meta=META, pause_after=2, budget=20)
    summary = await reaches(run, "paused")
    assert (summary.forecast.calls, summary.forecast.usage.output_tokens) == (10, 50)
    assert "after 2 of the 10 calls" in summary.holdup
    assert requests(model) == 2

    await engine.resume(run.id, budget=500_000)
    await reaches(run, "waiting")
    worker.kill()
    fleet.add_worker()
    await run.answer(11, "ok")
    assert ((await run.result()).value, requests(model)) == ([20, 500_000], 10)
