"""One worker's fault, or one pool's, stops no call that another worker can make."""

import pytest

from tests.support.lab import META
from tests.support.nodes import WFE
from tests.support.repositories import Repository
from tests.support.waiting import event_of, events_of, until

FAN_OUT = "return await parallel([...Array(24).keys()].map(i => () => agent(`${i} [[sleep 50]]`)))"
ANSWERS = [f"re: {i} [[sleep 50]]" for i in range(24)]


def problems(fleet):
    return {w["name"]: w["problem"] for w in fleet.lab.json("workers")["workers"] if "problem" in w}


async def assert_passes_calls_on(fleet, engine, model, faulty, cause, **options):
    result = await (await engine.start(FAN_OUT, meta=META, model="mock", **options)).result()
    assert (result.value, result.agents_failed) == (ANSWERS, 0)
    assert sum(model.stats()["prompts"].values()) == len(ANSWERS)
    [line] = [line for line in fleet.lab.wfe("workers").stdout.splitlines() if "passes" in line]
    assert line.startswith(faulty.name) and cause in line


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"MOCK_KEY": ""}, "set MOCK_KEY"),
        ({"MOCK_KEY": "wrong"}, "refused the credentials"),
    ],
)
async def test_a_worker_without_the_key_passes_its_calls_on(fleet, engine, model, options, cause):
    fleet.add_worker("--concurrency", 2)
    faulty = fleet.add_worker("--role", "agents", **options)
    await assert_passes_calls_on(fleet, engine, model, faulty, cause)


async def test_a_worker_without_a_calls_alias_passes_it_on(fleet, engine, model):
    table = f'[models.other]\nid = "openai-chat:other"\nbase_url = "{model.base_url}"\n'
    fleet.add_worker("--concurrency", 2, settings=fleet.settings + table)
    faulty = fleet.add_worker("--role", "agents")
    run = await engine.start(FAN_OUT.replace("`)", "`, {model: 'other'})"), meta=META)
    assert (await run.result()).value == ANSWERS
    assert "unknown model 'other'" in problems(fleet)[faulty.name]


async def test_a_worker_without_the_runs_alias_says_so(fleet, engine, model):
    fleet.add_worker("--concurrency", 2)
    faulty = fleet.add_worker("--role", "agents", settings="")
    await assert_passes_calls_on(fleet, engine, model, faulty, "unknown model 'mock'")


@pytest.mark.linux
async def test_a_worker_with_a_full_disk_passes_its_calls_on(fleet, engine, model, tmp_path):
    repository = Repository.create(tmp_path / "repo", {"a.txt": "one\n"})
    fleet.add_worker("--concurrency", 2, WFE_WORKSPACES="*")
    small_disk = 'mkdir home && mount -t tmpfs -o size=4k disk home && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", small_disk, "sh", WFE, "worker"]
    faulty = fleet.add_worker("--role", "agents", command=command, WFE_WORKSPACES="*")
    await assert_passes_calls_on(fleet, engine, model, faulty, "is full", workspace=repository.url)


async def test_when_nobody_can_make_a_call_those_running_finish_first(fleet, engine, model):
    table = f'[models.bad]\nid = "openai-chat:bad"\nbase_url = "{model.base_url}"\n'
    settings = f'{fleet.settings}{table}api_key_env = "BAD_KEY"\n'
    workers = [fleet.add_worker(settings=settings, BAD_KEY="wrong") for _ in range(2)]
    script = """const slow = agent('[[gather 9]]'); await agent('first', {model: 'mock'})
        await new Promise(done => setTimeout(done, 1)); await agent('x', {model: 'bad'})"""
    run = await engine.start(script, meta=META)

    async def is_stopping():
        return (await run.status()).status == "stopping"

    await until(is_stopping)
    others = "await parallel([...Array(8).keys()].map(i => () => agent(`${i} [[gather 9]]`)))"
    await engine.start(others, meta=META)
    result = await run.result()
    assert result.error_code == "AGENT_START"
    assert any(f"(on worker {worker.name})" in result.error for worker in workers)
    assert (await event_of(run, "agent-end", seq=1)).outcome == "completed"
    assert len(await events_of(run, "agent-retry")) == 1
    assert problems(fleet).keys() == {worker.name for worker in workers}


async def test_a_problem_is_forgotten_once_such_a_call_succeeds(fleet, engine):
    fleet.add_worker()
    run = await engine.start("await agent('x', {effort: args})", meta=META, args="nonsense")
    assert (await run.result()).error_code == "AGENT_START"
    assert problems(fleet)
    await (await engine.start("await agent('x')", meta=META)).result()
    assert problems(fleet) == {}


@pytest.mark.parametrize("cap", [0, 4])
async def test_calls_for_a_pool_with_no_worker_hold_up_no_others(fleet, engine, cap):
    fleet.add_worker()
    script = """const stuck = [...Array(40).keys()].map(i => agent(`${i}`, {pool: 'gpu'}))
        log(await agent('free')); return (await Promise.all(stuck)).length"""
    options = {"subagent_provider": "echo", "max_concurrent_agents": cap}
    run = await engine.start(script, meta=META, **options)
    assert (await event_of(run, "log")).message == "free"
    fleet.add_worker("--role", "agents", "--pool", "gpu")
    assert (await run.result()).value == 40
