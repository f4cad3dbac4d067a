"""Commits travel between machines through Redis, and reach the remote when the run ends."""

import pytest

from tests.support.nodes import RedisNode
from tests.support.repositories import Repository, git
from tests.support.specs import new_spec
from tests.workspace.workers import FILES, ISOLATED, Worker
from workflow_engine.core.runs import new_id
from workflow_engine.core.workspaces import GitWorkspace
from workflow_engine.store.bundles import RunBundles
from workflow_engine.store.records import RunOutcome
from workflow_engine.store.store import Store
from workflow_engine.workspace import history, runs


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    node = RedisNode(tmp_path_factory.mktemp("redis"), "--appendonly", "no").start()
    yield node
    node.kill()


@pytest.fixture
async def store(server):
    server.client.flushall()
    async with Store(server.url) as store:
        yield store


@pytest.fixture
def repository(request, tmp_path):
    return Repository.create(
        tmp_path, FILES, f"--object-format={getattr(request, 'param', 'sha1')}"
    )


@pytest.fixture
def machine(store, repository, tmp_path):
    base = repository.refs()["refs/heads/main"]
    workspace = GitWorkspace(url=repository.url, base=base, writable=True)
    return lambda name, run_id: Worker(
        workspace, tmp_path / name, run_id, RunBundles(store.runs, run_id)
    )


async def start(store, resumed_from=None):
    if resumed_from:
        await store.runs.stop(resumed_from, RunOutcome.cancelled("interrupted"))
    return await store.runs.start(new_id(), new_spec(), pool="default", resumed_from=resumed_from)


async def test_save_bundle_keeps_nothing_for_a_run_that_is_gone(store, server):
    await RunBundles(store.runs, new_id()).save("a" * 40, b"\0\xff")
    assert not server.client.keys("*bundles")


async def test_unpushed_refs_include_those_of_the_run_that_is_resumed(store):
    first = await start(store)
    await RunBundles(store.runs, first).save("a" * 40, b"\0\xff", "refs/heads/old")
    bundles = RunBundles(store.runs, await start(store, first))
    await bundles.save("b" * 40, b"new", "refs/heads/new")
    assert await bundles.load("a" * 40) == b"\0\xff"
    assert await bundles.unpushed_refs(["refs/heads/new"]) == {"refs/heads/old": "a" * 40}
    assert await bundles.unpushed_refs(["refs/heads/old"]) == {}


@pytest.mark.parametrize("repository", ["sha1", "sha256"], indirect=True)
async def test_edits_land_while_the_remote_is_down_and_are_pushed_once(
    store, repository, machine, tmp_path, monkeypatch
):
    monkeypatch.setattr(runs, "RETRY_PAUSES", ())
    run_id, pushes = await start(store), repository.count_pushes()
    one, two = machine("one", run_id), machine("two", run_id)
    head = (await one.change("seq 1000 > numbers")).commit
    edit = await two.edit({"b.txt": "2"})
    repository.remote.rename(tmp_path / "away")
    head = (await one.change("echo 1001 >> numbers", head)).commit
    head = (await two.land(edit, head)).commit
    branch = await one.set_aside(await one.edit({"a.txt": "tried"}, head, ISOLATED))
    assert "wfe resume" in (await one.publish(head, completed=True)).problem
    (tmp_path / "away").rename(repository.remote)

    changes = await machine("new", run_id).publish(head, completed=True)

    assert changes.files == ["b.txt", "numbers"]
    assert repository.files(changes.branch)["numbers"].endswith("1000\n1001")
    assert repository.files(branch)["a.txt"] == "tried"
    assert pushes() == 1


async def test_a_resumed_run_outlives_the_run_whose_commits_it_has(
    store, server, repository, machine, monkeypatch
):
    first = await start(store)
    old = machine("old", first)
    with monkeypatch.context() as patch:  # It goes to the remote, as every head once did.
        patch.setattr(history, "MAX_BUNDLE_BYTES", 0)
        pushed = await old.change({"a.txt": "2"})
    assert pushed.commit in repository.refs().values()
    stored = await old.change({"b.txt": "2"}, pushed.commit)
    second = await start(store, first)

    await machine("driver", second).inherit(stored.commit)
    server.client.delete(f"wfe:{{{first}}}:bundles")
    await old.delete_attempts()
    git(repository.remote, "gc", "--quiet", "--prune=now")

    changes = await machine("new", second).publish(stored.commit, completed=True)
    assert changes.files == ["a.txt", "b.txt"]
    assert repository.refs().keys() == {"refs/heads/main", f"refs/heads/{changes.branch}"}
