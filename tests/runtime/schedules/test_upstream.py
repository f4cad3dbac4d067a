"""A schedule that writes keeps its branch up to date with the ref that it came from."""

import pytest

from tests.runtime.schedules.history import YEARLY, result_of
from tests.support.lab import META
from tests.support.repositories import Repository, git

BRANCH = "wfe/schedule/s"
APPEND = "return (await shell('echo fired >> log.txt; ls')).stdout.trim().split('\\n')"


@pytest.fixture
def repository(tmp_path):
    return Repository.create(tmp_path / "git", {"log.txt": "start\n"})


@pytest.fixture
def refusal(tmp_path):
    """While this file exists, the agent answers and leaves a conflict as it is."""
    return tmp_path / "refusal"


@pytest.fixture
async def fire(fleet, engine, schedules, repository, refusal):
    """Fires a schedule that has fired once. Its agent resolves a conflict by keeping both sides."""
    fleet.add_worker(
        settings=f"""
        provider = "both"
        allow = ["write", "shell"]
        workspaces = ["{repository.remote}"]
        [providers.both]
        kind = "command"
        command = ["sh", "-c", "[ -e {refusal} ] || perl -ni -e 'print if /^[a-z]/' log.txt"]
        """
    )
    options = {"workspace": f"{repository.url}#main", "allow": ["write", "shell"]}
    await schedules.add("s", APPEND, meta=META, cron=YEARLY, **options)

    async def fire():
        return await result_of(engine, await schedules.trigger("s"))

    await fire()
    return fire


def holds(repository, commit):
    return git(repository.remote, "merge-base", BRANCH, commit) == commit


async def test_new_files_of_the_ref_are_seen(fire, repository):
    upstream = repository.push({"new.txt": "new"})
    assert (await fire()).value == ["log.txt", "new.txt"]
    assert repository.files(BRANCH)["log.txt"] == "start\nfired\nfired"
    assert holds(repository, upstream)


async def test_a_conflict_goes_to_an_agent_and_no_marker_is_ever_kept(fire, repository, refusal):
    upstream, tip = repository.push({"log.txt": "start\ntheirs\n"}), repository.refs()
    refusal.touch()
    assert (await fire()).stop_reason == "error"
    assert repository.refs()[f"refs/heads/{BRANCH}"] == tip[f"refs/heads/{BRANCH}"]

    refusal.unlink()
    assert (await fire()).agents_started == 2
    lines = repository.files(BRANCH)["log.txt"].split()
    assert sorted(lines) == ["fired", "fired", "start", "theirs"]
    assert holds(repository, upstream)


async def test_a_squashed_branch_starts_afresh_though_the_same_lines_changed_since(
    fire, repository
):
    await fire()
    repository.push({"log.txt": "start\nfired\nfired\n"})
    upstream = repository.push({"log.txt": "start\nrewritten\n"})
    assert (await fire()).agents_started == 1
    assert git(repository.remote, "rev-parse", f"{BRANCH}~") == upstream
