"""The limit on pushes holds for a remote, across runs."""

import pytest

from tests.support.lab import META
from tests.support.repositories import Repository
from tests.support.waiting import until

URL = "https://git.invalid/team/app.git"
KEY = "wfe:pushes:git.invalid/team/app"
FAR_FUTURE = 2**50


@pytest.fixture
async def engine(fleet):
    """It assumes that the worker to come has these grants."""
    async with fleet.engine(allow=["write", "shell", "host"], workspaces=["*"]) as engine:
        yield engine


async def test_at_the_limit_a_start_goes_on_and_an_end_waits(fleet, engine, tmp_path, monkeypatch):
    repo = Repository.create(tmp_path / "repo", {"a": ""})
    pushes, redis = repo.count_pushes(), fleet.redis.client
    alias = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{repo.url}.insteadOf",
        "GIT_CONFIG_VALUE_0": URL,
    }
    for name, value in alias.items():
        monkeypatch.setenv(name, value)
    options, runs = {"meta": META, "workspace": URL, "allow": ["write", "host"]}, []
    for _ in range(4):
        runs.append(await engine.start("await shell('touch b')", **options))
        redis.zadd(KEY, dict.fromkeys(redis.zrange(KEY, 0, -1), FAR_FUTURE))  # No minute passes.
        redis.persist(KEY)
    assert pushes() == 6  # Each check makes two, and the fourth was a dry run.

    fleet.add_worker(WFE_ALLOW="write,shell,host", WFE_WORKSPACES="*", **alias)
    for _ in range(2):
        redis.zadd(KEY, {"stale": 0})
        await until(lambda: redis.zscore(KEY, "stale") is None, "a run to ask for its turn")
    assert pushes() == 6

    redis.delete(KEY)
    for run in runs:
        assert "b" in repo.files((await run.result()).changes.branch)
    assert pushes() == 10
