"""`--pr` against a real Gitea."""

import asyncio
import re

import pytest

from tests.runtime.schedules.history import YEARLY, fires_of
from tests.support.gates import SHELL_PROVIDER
from tests.support.gitea import TOKEN_ENV
from tests.support.lab import META, Lab
from workflow_engine import WorkflowError
from workflow_engine.core.settings import Settings
from workflow_engine.workspace.forges import ForgeError, connect_forge

pytestmark = pytest.mark.slow

EDIT = "await agent('echo more >> notes.txt')\n"


def connect(repository):
    return connect_forge(repository.url, Settings(forges={"127.0.0.1": repository.server.table}))


async def propose(repository):
    async with connect(repository) as forge:
        return await forge.propose("wfe/x", "main", "title", lambda _: "text")


@pytest.mark.long
async def test_the_state_follows_every_kind_of_merge_and_a_close(gitea):
    repository = gitea.create_repository()
    async with connect(repository) as forge:
        assert await forge.state_of("wfe/x") is None
        for number, method in enumerate(["merge", "squash", "rebase"], 1):
            head = repository.push({method: "text"}, "wfe/x")
            if number > 1:  # The branch has moved on from what was merged.
                assert (await forge.state_of("wfe/x")).head not in (head, None)
            assert (await propose(repository)).number == number
            repository.merge(number, method, delete_branch=method == "squash")
            merged = await propose(repository)
            assert (merged.number, merged.state, merged.head) == (number, "merged", head)
    repository.push({"last": "text"}, "wfe/x")
    repository.close((await propose(repository)).number)
    repository.push({"last": "more"}, "wfe/x")
    assert (await propose(repository)).state == "closed"
    assert len(repository.pull_requests()) == 4


async def test_several_machines_at_once_leave_one_open(gitea):
    repository = gitea.create_repository()
    repository.push({"a": "text"}, "wfe/x")
    pulls = await asyncio.gather(*(propose(repository) for _ in range(4)))
    [only] = [pull for pull in repository.pull_requests() if pull["state"] == "open"]
    assert {pull.url for pull in pulls} == {only["html_url"]}


async def test_weak_tokens_are_refused(gitea, monkeypatch):
    repository = gitea.create_repository()
    stranger = gitea.create_token(gitea.create_user("stranger"), "write:repository")
    for token in (gitea.create_token("team", "read:repository"), stranger, "0" * 40):
        monkeypatch.setenv(TOKEN_ENV, token)
        with pytest.raises(ForgeError, match="write:repository"):
            async with connect(repository) as forge:
                await forge.check_token()
    monkeypatch.setenv(TOKEN_ENV, gitea.create_token("team", "write:repository"))
    async with connect(repository) as forge:
        await forge.check_token()
    assert not repository.pull_requests()


def test_an_embedded_run_checks_its_token_and_prints_its_pull_request(gitea, tmp_path):
    repository = gitea.create_repository()
    lab = Lab(tmp_path, SHELL_PROVIDER + gitea.settings, **gitea.git_environment())
    flags = ["--workspace", f"{repository.url}#release/1", "--allow", "write"]
    flags += ["--provider", "sh", "--pr"]
    flags += ["--branch", "wfe/x"]
    repository.push({"version": "1"}, "release/1")
    refused = lab.run(EDIT, *flags)
    assert refused.returncode == 2 and f"set {TOKEN_ENV}" in refused.stderr

    lab.env[TOKEN_ENV] = gitea.token
    done = lab.run(EDIT + "return agent('env')", *flags)
    [pull] = repository.pull_requests()
    assert f"pull request {pull['html_url']}" in done.stderr.splitlines()[-3:]
    assert pull["base"]["ref"] == "release/1"
    assert "PATH=" in done.stdout and gitea.token not in done.stdout + done.stderr

    resumed = lab.json("resume", re.search(r"Run `(\w+)`", pull["body"])[1])
    [pull] = repository.pull_requests()
    assert (
        resumed["changes"]["pullRequest"] == pull["html_url"] and resumed["runId"] in pull["body"]
    )


def add_worker(fleet, gitea, **variables):
    settings = 'workspaces = ["*"]\nallow = ["write"]\n' + fleet.settings + gitea.settings
    fleet.add_worker(settings=settings, **gitea.git_environment(), **variables)


def options_for(repository):
    options = {"meta": META, "subagent_provider": "sh", "allow": ["write"], "pr": True}
    return options | {"workspace": repository.url}


async def test_a_worker_without_a_token_stops_the_run_before_its_first_call(gitea, fleet, engine):
    add_worker(fleet, gitea)
    run = await engine.start(EDIT, **options_for(gitea.create_repository()))
    result = await run.result()
    assert (result.stop_reason, result.agents_started) == ("error", 0)
    assert f"set {TOKEN_ENV}" in result.error


async def test_a_run_without_a_remote_is_refused(engine):
    with pytest.raises(WorkflowError, match="--pr needs a git workspace"):
        await engine.start(EDIT, meta=META, subagent_provider="echo", workspace="none", pr=True)


@pytest.mark.long
async def test_a_schedule_keeps_one_pull_request_until_a_person_closes_it(gitea, fleet, engine):
    add_worker(fleet, gitea, **{TOKEN_ENV: gitea.token})
    repository, schedules = gitea.create_repository(), engine.schedules
    issue = repository.request("POST", "issues", {"title": "It stays open"})["number"]
    script = EDIT + f"await agent('exit 3', {{label: 'closes #{issue}'}})"
    meta = {"name": f"fixes #{issue}", "description": f"Closes #{issue}"}
    await schedules.add("n", script, cron=YEARLY, **options_for(repository) | {"meta": meta})

    async def fire(status, count):
        await schedules.trigger("n")
        return (await fires_of(schedules, "n", status, count))[-1]

    first, second = await fire("completed", 1), await fire("completed", 2)
    [pull] = repository.pull_requests()
    assert first.pull_request == second.pull_request == pull["html_url"]
    assert (pull["head"]["ref"], pull["base"]["ref"]) == ("wfe/schedule/n", "main")
    for fact in (first.run_id, second.run_id, "1 file changed", "1 failed", "- closes #"):
        assert fact in pull["body"]

    repository.squash(pull["number"], delete_branch=True)
    third = await fire("completed", 3)
    repository.close(repository.pull_requests()[1]["number"])
    fourth = await fire("failed", 1)
    assert "was closed" in fourth.reason
    assert first.pull_request in fleet.lab.wfe("schedule", "show", "n").stdout
    assert fourth.pull_request == third.pull_request != first.pull_request
    assert [each["merged"] for each in repository.pull_requests()] == [True, False]
    assert not repository.request("GET", f"issues/{issue}/timeline")  # Nothing refers to it.
    await schedules.remove("n")
