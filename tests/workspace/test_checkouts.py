import asyncio
import os
import sys
import time
from contextlib import AsyncExitStack

import pytest

from tests.support.repositories import Repository, git, write
from tests.workspace.workers import CALL, FILES, Worker, sh, until
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.workspaces import GitWorkspace
from workflow_engine.machine import git as git_module
from workflow_engine.workspace import collect_garbage
from workflow_engine.workspace import garbage as tidying

pytestmark = pytest.mark.slow


async def open_at_once(holding, worker, count, *, writes):
    opening = (worker.open(CALL, None, writes=writes) for _ in range(count))
    return await asyncio.gather(*map(holding.enter_async_context, opening))


async def test_sixteen_writers_at_once_each_get_the_pinned_commit(repository, worker, workspace):
    repository.push({"a.txt": "pushed after the run started"})
    async with AsyncExitStack() as holding:
        desks = await open_at_once(holding, worker, 16, writes=True)
        assert len({work_dir.folder for work_dir in desks}) == 16
        assert {git(work_dir.folder, "rev-parse", "HEAD") for work_dir in desks} == {workspace.base}
        assert {(work_dir.folder / "a.txt").read_text() for work_dir in desks} == {"a"}


async def test_readers_share_a_checkout_that_no_writer_gets(worker):
    async with AsyncExitStack() as holding:
        [folder] = {
            work_dir.folder for work_dir in await open_at_once(holding, worker, 16, writes=False)
        }
        head = (await worker.change({"a.txt": "2"})).commit
        async with worker.open(CALL, head, writes=False) as later:
            assert (later.folder / "a.txt").read_text() == "2"
        assert (folder / "a.txt").read_text() == "a"
    await worker.edit({"a.txt": "never landed"})
    async with worker.open(CALL, None, writes=False) as work_dir:
        assert (work_dir.folder / "a.txt").read_text() == "a"


async def test_a_reader_sees_nothing_of_a_call_that_failed(worker):
    await worker.edit({"b.txt": "committed, but never landed"})
    async with worker.open(CALL, None, writes=True) as work_dir:
        write(work_dir.folder, {"a.txt": "half done", "new.txt": ""})
    async with worker.open(CALL, None, writes=False) as work_dir:
        assert sh(work_dir.folder, "cat *") == "ab"
        assert not (work_dir.folder / "new.txt").exists()


async def test_ignored_files_survive_between_calls_and_leftovers_do_not(worker):
    leftovers = {"a.txt": "x", "b.txt": None, "new/.gitignore": "hidden", "new/hidden": ""}
    async with worker.open(CALL, None, writes=True) as work_dir:
        write(work_dir.folder, {"build/out": "built", **leftovers})
    async with worker.open(CALL, None, writes=True) as work_dir:
        assert git(work_dir.folder, "status", "--porcelain", "--ignored") == "!! build/"
        assert await work_dir.commit() is None


async def test_setup_runs_once_for_a_base_and_its_work_is_kept_but_never_committed(
    repository, workspace, tmp_path, monkeypatch
):
    monkeypatch.setenv("MY_API_KEY", "dummy")
    setup = "mkdir -p 'env [1]'; echo ran$MY_API_KEY >> 'env [1]/log'; echo changed > b.txt"
    worker = Worker(workspace, tmp_path / "worker", setup=setup)
    first = await worker.change({"a.txt": "2"})
    second = await worker.change("cp env*/log seen", first.commit)
    assert repository.files(second.commit) == {**FILES, "a.txt": "2", "seen": "ran"}
    later = Worker(
        workspace.model_copy(update={"base": first.commit}), tmp_path / "worker", setup=setup
    )
    async with later.open(CALL, None, writes=True) as work_dir:
        assert sh(work_dir.folder, "cat env*/log") == "ran"


async def test_a_failing_setup_stops_the_run_with_its_output(workspace, tmp_path):
    with pytest.raises(WorkflowError, match="exited with 3: no compiler") as failure:
        await Worker(workspace, tmp_path / "worker", setup="echo no compiler; exit 3").edit({})
    assert failure.value.code == ErrorCode.AGENT_START


async def test_a_setup_that_hangs_stops_the_run(workspace, tmp_path):
    worker = Worker(
        workspace, tmp_path / "worker", setup="sleep 600", limits={"agent_timeout_ms": 1}
    )
    with pytest.raises(WorkflowError, match="agent_timeout_ms"):
        await worker.edit({})


@pytest.mark.parametrize(
    "damage",
    [
        "rm -rf .git",
        "rm -rf .git; ln -s $HOME .git",
        "cd ..; rm -rf tree; ln -s $HOME tree",
        "git config core.fsmonitor 'touch $HOME/ran'; echo '*' > .git/info/exclude",
        "git update-index --skip-worktree a.txt; echo x > a.txt; touch .git/index.lock",
        "touch ../index.lock",
        "echo broken > ../index",
    ],
)
async def test_the_next_call_does_not_suffer_from_a_damaged_checkout(
    damage, repository, worker, user_home
):
    write(user_home, {"precious": ""})
    async with worker.open(CALL, None, writes=True) as work_dir:
        sh(work_dir.folder, damage)
    landed = await worker.change("git status --porcelain > $HOME/status; cp a.txt c.txt")
    assert repository.files(landed.commit) == {**FILES, "c.txt": "a"}
    assert {path.name: path.read_text() for path in user_home.iterdir()} == {
        "precious": "",
        "status": "",
    }


async def test_a_killed_worker_frees_its_checkout_and_its_setup_runs_again(workspace, tmp_path):
    home, started = tmp_path / "worker", tmp_path / "started"
    program = f"""
import asyncio, pathlib
from tests.workspace.workers import Worker
from workflow_engine.core.workspaces import GitWorkspace
worker = Worker(GitWorkspace(**{workspace.to_json()}), pathlib.Path('{home}'), setup=input())
asyncio.run(worker.edit({{}}))
"""
    setup = f"test -e {started} || {{ touch half {started}; sleep 60; }}; touch whole"
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, stdin=asyncio.subprocess.PIPE
    )
    process.stdin.write(f"{setup}\n".encode())
    try:
        await until(started.exists)
    finally:
        process.kill()
        await process.wait()
    async with Worker(workspace, home, setup=setup).open(CALL, None, writes=True) as work_dir:
        assert sh(work_dir.folder, "ls").split() == ["a.txt", "b.txt", "whole"]
    assert len(list(home.glob("*/*/checkouts/*/tree"))) == 1


async def test_a_call_cancelled_at_any_step_harms_no_later_one(repository, worker, monkeypatch):
    run_process, steps_left = git_module.run_process, 0

    async def cancel_during_a_step(*args, **options):
        nonlocal steps_left
        steps_left -= 1
        if steps_left == 0:
            asyncio.get_running_loop().call_later(0.002, asyncio.current_task().cancel)
        return await run_process(*args, **options)

    monkeypatch.setattr(git_module, "run_process", cancel_during_a_step)
    for step in range(1, 12):
        steps_left = step
        await asyncio.wait([asyncio.create_task(worker.change({"lost.txt": str(step)}))])
    steps_left = 0
    landed = await worker.change({"a.txt": "2"})
    assert repository.files(landed.commit) == {**FILES, "a.txt": "2"}


async def test_shallow_and_sha256_remotes_work(repository, tmp_path):
    repository.push({"a.txt": "2"})
    git(tmp_path, "clone", "--bare", "--depth=1", repository.url, "shallow.git")
    shallow = Repository(tmp_path / "shallow.git", repository.clone)
    for remote in (shallow, Repository.create(tmp_path / "new", FILES, "--object-format=sha256")):
        workspace = GitWorkspace(url=remote.url, base=remote.refs()["refs/heads/main"])
        landed = await Worker(workspace, tmp_path / "worker").change("git log --format=%s > log")
        assert remote.files(landed.commit)["log"] == "Change files"


def age(folder, seconds):
    then = time.time() - seconds
    for path in folder.rglob("*"):
        os.utime(path, (then, then))


async def test_tidying_removes_spare_checkouts_then_unused_mirrors_but_nothing_in_use(
    worker, monkeypatch
):
    monkeypatch.setattr(tidying, "CHECKOUTS_KEPT", 2)
    home = worker.settings.home

    async def trees_after(seconds):
        age(home, seconds)
        await collect_garbage(worker.settings)
        return len(list(home.glob("*/*/checkouts/*/tree")))

    async with AsyncExitStack() as holding:
        await open_at_once(holding, worker, 4, writes=True)
        assert await trees_after(tidying.SPARE_SECONDS + 1) == 4
        assert await trees_after(tidying.UNUSED_SECONDS + 1) == 4
    assert await trees_after(0) == 4
    assert await trees_after(tidying.SPARE_SECONDS + 1) == 2
    assert await trees_after(tidying.UNUSED_SECONDS + 1) == 0
    assert not list(home.glob("*/*/mirror"))
    await worker.change({"a.txt": "2"})


async def test_tidying_leaves_one_ref_for_a_line_of_commits(repository, worker):
    first = await worker.change({"a.txt": "2"})
    second = await worker.change({"a.txt": "3"}, first.commit)
    age(worker.settings.home, tidying.SPARE_SECONDS + 1)
    await collect_garbage(worker.settings)
    [mirror] = worker.settings.home.glob("*/*/mirror")
    assert git(mirror, "for-each-ref", "--format=%(objectname)") == second.commit
    again = await worker.change("cp a.txt seen", first.commit)
    assert repository.files(again.commit)["seen"] == "2"
