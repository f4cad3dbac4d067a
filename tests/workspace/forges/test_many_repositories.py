"""A scheduled migration of many repositories on a real Gitea."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.runtime.schedules.history import YEARLY, result_of
from tests.support import mock_model
from tests.support.fleet import Fleet
from tests.support.gitea import TOKEN_ENV
from tests.support.lab import META
from tests.support.repositories import git
from tests.support.scripted_model import scripted_model
from tests.support.waiting import events_of
from workflow_engine.client.catalog import Catalog

pytestmark = pytest.mark.slow

COUNT = 20
BRANCH = "wfe/schedule/all"
GRANTS = {"WFE_ALLOW": "write,shell", "WFE_WORKSPACES": "*"}
ARGS = {
    "files": "*.sh",
    "containing": "old",
    "instruction": "Print new.",
    "check": "sh {file} | grep -qx new",
    "batchSize": 1,
}


class Model:
    """Its first edit of each b.sh is bad, and so is every edit under the folder `hopeless`."""

    def __init__(self):
        self.hopeless = None
        self.on_answer = lambda request: None

    def __call__(self, request, prompt):
        messages = request["messages"]
        if messages[-1]["role"] == "tool":
            self.on_answer(request)
            return {"role": "assistant", "content": "done"}
        file = re.search(r"\w+/\w\.sh", prompt)[0]
        is_first = not any(message["role"] == "assistant" for message in messages)
        text = "echo new\n"
        if "conflict" in prompt:
            text = "echo new # upstream\n"
        elif file.startswith(f"{self.hopeless}/") or (is_first and file.endswith("b.sh")):
            text = "echo bad\n"
        command = f"printf {json.dumps(text)} > {file}"
        return mock_model.tool_call("run_command", {"command": command}, len(messages))


@pytest.fixture
def model():
    return Model()


@pytest.fixture
async def fleet_settings(monkeypatch, model, gitea):
    async with scripted_model(monkeypatch, model) as settings:
        yield settings + gitea.settings


@pytest.fixture
def fleet(tmp_path, fleet_settings):
    with Fleet(tmp_path, fleet_settings) as fleet:
        yield fleet


def spawn_worker(fleet, gitea):
    """Each worker asks for a model named after its place in `fleet.workers`."""
    settings = fleet.settings.replace("openai-chat:mock", f"openai-chat:{len(fleet.workers)}")
    variables = GRANTS | gitea.git_environment() | {TOKEN_ENV: gitea.token}
    return fleet.new_worker("--concurrency", 3, settings=settings, **variables).spawn()


def create_repositories(gitea):
    def create(number):
        files = {f"r{number}/{name}.sh": "echo old\n" for name in "abc"}
        return gitea.create_repository(files, watching=f"heads/(main|{BRANCH})$")

    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(create, range(COUNT)))


def run_ids(result):
    return [row["runId"] for row in result.value]


@pytest.mark.long
@pytest.mark.timeout(600)
async def test_twenty_repositories_migrate_over_three_fires(gitea, fleet, engine, model):
    workers = [spawn_worker(fleet, gitea) for _ in range(2)]
    repositories = create_repositories(gitea)
    squashed, closed, conflicted, moved, *_ = repositories
    for worker in workers:
        worker.ready()
    script, _ = Catalog(engine.settings.limits).find("migrate")
    options = {"workspaces": [each.url for each in repositories], "allow": ["write", "shell"]}
    await engine.schedules.add("all", script, cron=YEARLY, args=ARGS, pr=True, **options)

    async def fire():
        return await result_of(engine, await engine.schedules.trigger("all"))

    # One repository fails alone, and a resume redoes only that one.
    model.hopeless = f"r{COUNT - 1}"
    first = await fire()
    assert [row["stopReason"] for row in first.value] == ["completed"] * (COUNT - 1) + ["error"]
    model.hopeless = None
    resumed = await (await engine.resume(first.run_id)).result()
    assert run_ids(resumed)[:-1] == run_ids(first)[:-1]
    assert not resumed.agents_failed

    squashed.squash(1)
    closed.close(1)
    [edited] = first.value[2]["changes"]["files"]
    conflicted.push({edited: "echo old # upstream\n"})
    moved.push({"NEWS": "one"})

    def kill_its_worker(request):
        model.on_answer = lambda _: None
        fleet.workers[int(request["model"])].kill()
        spawn_worker(fleet, gitea)

    model.on_answer = kill_its_worker
    second = await fire()
    children = [await engine.attach(run_id) for run_id in run_ids(second)]
    assert any(await asyncio.gather(*(events_of(child, "agent-retry") for child in children)))

    for repository in (squashed, conflicted, moved):
        repository.push({"NEWS": "two"})
    third = await fire()

    for result in (second, third):
        assert {row["stopReason"] for row in result.value} == {"completed"}, result.value
        problems = [row["changes"].get("problem") for row in result.value]
        assert "was closed" in problems.pop(1) and not any(problems), problems
    for repository, row in zip(repositories, third.value, strict=True):
        pulls = repository.pull_requests()
        expected = {squashed.path: ["merged", "open"], closed.path: ["closed"]}
        states = ["merged" if pull["merged"] else pull["state"] for pull in pulls]
        assert states == expected.get(repository.path, ["open"])
        assert row["changes"]["pullRequest"] == pulls[-1]["html_url"]
        assert git(repository.remote, "grep", "-c", "^echo new", BRANCH).count(":1") == 3
        assert not git(repository.remote, "log", "-m", "-Gecho bad|<<<<|>>>>", BRANCH)
        assert not git(repository.remote, "rev-list", f"{BRANCH}..main")  # It merges cleanly.
    assert git(conflicted.remote, "show", f"{BRANCH}:{edited}") == "echo new # upstream"
    assert len(git(squashed.remote, "diff", "--name-only", f"main...{BRANCH}").split()) == 2
    await engine.schedules.remove("all")


async def test_a_token_that_is_weak_in_one_repository_starts_no_child(gitea, fleet, engine):
    ours, theirs = gitea.create_repository(), gitea.create_repository()
    ours.request("PUT", f"collaborators/{gitea.create_user('guest')}", {"permission": "write"})
    token = {TOKEN_ENV: gitea.create_token("guest", "write:repository")}
    fleet.add_worker(**GRANTS, **gitea.git_environment(), **token)
    options = {"workspaces": [ours.url, theirs.url], "allow": ["write"], "pr": True}

    result = await (await engine.start("return 1", meta=META, **options)).result()

    assert (result.error_code, result.agents_started) == ("SETTINGS_INVALID", 0)
    assert theirs.url in result.error and ours.url not in result.error
