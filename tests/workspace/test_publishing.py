import pytest

from tests.support.repositories import git
from tests.workspace.workers import FILES, Worker
from workflow_engine.core.workspaces import Changes, GitWorkspace

pytestmark = pytest.mark.slow


async def test_any_machine_can_publish_and_do_it_again(repository, workspace, worker, other):
    await worker.change({"lost.txt": "of an attempt that never finished"})
    head = (await worker.change({"c.txt": "c\n"})).commit
    diffstat = "1 file changed, 1 insertion(+)"
    changes = Changes(commit=head, branch="wfe/run", diffstat=diffstat, files=["c.txt"])
    assert await other.publish(head, completed=True) == changes
    assert await worker.publish(head, completed=True) == changes
    assert repository.refs() == {"refs/heads/main": workspace.base, "refs/heads/wfe/run": head}


async def test_a_run_that_edited_nothing_leaves_nothing(repository, workspace, worker, other):
    workspace.branch = "nightly"
    await worker.change({"lost.txt": "of an attempt that never finished"})
    assert await other.publish(None, completed=True) is None
    assert list(repository.refs()) == ["refs/heads/main"]


async def test_a_read_only_run_ends_without_any_git_work(workspace, tmp_path):
    reading = GitWorkspace(url=workspace.url, base=workspace.base)
    assert await Worker(reading, tmp_path / "worker").publish(None, completed=True) is None
    assert not (tmp_path / "worker").exists()


@pytest.mark.parametrize("completed", [True, False])
async def test_the_branch_moves_only_if_the_run_completed(completed, repository, workspace, worker):
    workspace.branch = "main"
    head = (await worker.change({"a.txt": "2"})).commit
    changes = await worker.publish(head, completed=completed)
    assert changes.fast_forwarded == ("main" if completed else None)
    assert repository.refs()["refs/heads/main"] == (head if completed else workspace.base)


async def test_a_branch_that_moved_elsewhere_is_left_and_reported(repository, workspace, worker):
    workspace.branch = "main"
    head = (await worker.change({"a.txt": "2"})).commit
    theirs = repository.push({"b.txt": "2"})
    changes = await worker.publish(head, completed=True)
    assert "main could not be fast-forwarded; merge wfe/run into it" in changes.problem
    assert repository.refs() == {"refs/heads/main": theirs, "refs/heads/wfe/run": head}


async def test_publishing_again_accepts_a_branch_that_was_built_on(repository, workspace, worker):
    workspace.branch = "main"
    head = (await worker.change({"a.txt": "2"})).commit
    changes = await worker.publish(head, completed=True)
    git(repository.clone, "pull", "origin", "main")
    repository.push({"b.txt": "2"})
    assert await worker.publish(head, completed=True) == changes


async def test_attempt_refs_stay_until_the_branch_is_pushed_or_the_run_is_pruned(
    repository, workspace, worker, other, tmp_path
):
    head = (await worker.change({"a.txt": "2"})).commit
    neighbour = await Worker(workspace, tmp_path / "worker", "run2").change({"a.txt": "3"})
    repository.refuse_pushes("refs/heads/")
    changes = await worker.publish(head, completed=True)
    assert changes.branch is None
    assert "wfe resume run" in changes.problem
    assert head in repository.refs().values()
    await other.delete_attempts()
    assert set(repository.refs().values()) == {workspace.base, neighbour.commit}


@pytest.mark.parametrize("published", [True, False])
async def test_a_resumed_run_reuses_the_commits_that_still_apply(
    published, repository, workspace, worker, tmp_path
):
    first = await worker.change({"a.txt": "2"})
    skipped = await worker.change({"b.txt": "2"}, first.commit)
    dependent = await worker.change({"b.txt": "3"}, skipped.commit)
    last = await worker.change({"c.txt": "c"}, dependent.commit)
    if published:
        await worker.publish(last.commit, completed=False)

    await Worker(workspace, tmp_path / "first", "resumed").inherit(last.commit)
    await worker.delete_attempts()
    git(repository.remote, "update-ref", "-d", "refs/heads/wfe/run")
    git(repository.remote, "gc", "--quiet", "--prune=now")

    resumed = Worker(workspace, tmp_path / "second", "resumed")
    assert await resumed.reapply(first, None) == first
    assert not (tmp_path / "second").exists()
    assert await resumed.reapply(dependent, first.commit) is None
    again = await resumed.reapply(last, first.commit)
    assert again.parent == first.commit
    assert repository.files(again.commit) == {**FILES, "a.txt": "2", "c.txt": "c"}
