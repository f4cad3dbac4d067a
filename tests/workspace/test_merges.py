"""Conflicts, merges of other branches, and who a commit is from."""

import pytest

from tests.support.repositories import git, write
from tests.workspace.workers import CALL, ISOLATED, Worker, choose, refusal, sh
from workflow_engine.core.workspaces import FolderWorkspace

pytestmark = pytest.mark.slow

WANTS_SIGNATURES = """#!/bin/sh
while read old new ref; do case $ref$new in refs/heads/*00000000) ;; refs/heads/*)
    git cat-file commit $new | grep -q '^gpgsig' || { echo "sign it"; exit 1; } ;; esac
done
"""


async def test_a_union_file_takes_both_lines(repository, workspace, worker, other):
    workspace.base = repository.push({"d/.gitattributes": "log merge=union", "d/log": "0\n"})
    edit = await other.edit("echo 2 >> d/log")
    landed = await other.land(edit, (await worker.change("echo 1 >> d/log")).commit)
    assert repository.files(landed.commit)["d/log"] == "0\n1\n2"


async def test_markers_are_found_until_all_are_gone_even_on_another_machine(worker, other):
    head = (await worker.change("echo ours > a.txt")).commit
    async with other.open(CALL, None, writes=True) as work_dir:
        sh(work_dir.folder, "echo theirs > a.txt; echo '<<<<<<< HEAD' > manual")
        edit = await work_dir.commit()
        assert await work_dir.unresolved_files(edit) == []
        await work_dir.show_conflict(edit, await other.land(edit, head))
        patch = await work_dir.checkpoint(None)
        for command, left in [("true", 1), ("sed -i '/^[<>]/d' a.txt", 1), ("echo 2 > a.txt", 0)]:
            sh(work_dir.folder, command)
            assert await work_dir.unresolved_files(await work_dir.commit()) == ["a.txt"] * left
    async with worker.open(CALL, head, writes=True) as work_dir:
        await work_dir.restore([patch])
        assert await work_dir.unresolved_files(await work_dir.commit()) == ["a.txt"]


@pytest.mark.parametrize("merge", ["merge main", "merge --no-commit origin/main", "pull $URL late"])
async def test_a_merge_is_kept_when_the_head_has_moved(merge, repository, workspace, tmp_path):
    repository.push({"a.txt": "branch"}, "work")
    git(repository.clone, "reset", "--hard", workspace.base)
    main = repository.push({"b.txt": "main"})
    worker = Worker(await choose(f"{repository.url}#work", tmp_path, writes=True), tmp_path / "w")
    late = repository.push({"late.txt": "late"}, "late")

    edit = await worker.edit(f"URL={repository.url}; git -c pull.rebase=false {merge}")
    head = (await worker.change("git diff --name-only main > seen")).commit
    landed = await worker.land(edit, head)

    parents = git(repository.remote, "rev-parse", f"{landed.commit}^@").split()
    assert parents == [head, late if "late" in merge else main]
    assert repository.files(landed.commit)["seen"] == "a.txt\nb.txt"


async def test_commits_are_the_users_and_a_rule_they_break_is_found_first(
    repository, worker, other, user_home
):
    write(repository.remote, {"hooks/pre-receive": WANTS_SIGNATURES})
    (repository.remote / "hooks/pre-receive").chmod(0o755)
    assert "sign it" in await refusal(repository.url, user_home, writes=True)

    sh(user_home, "ssh-keygen -q -t ed25519 -N '' -f key")
    user = f"[user]\nname = Dev\nemail = dev@example.com\nsigningKey = {user_home}/key\n"
    write(user_home, {".gitconfig": f"{user}[gpg]\nformat = ssh\n[commit]\ngpgSign\n"})
    await choose(repository.url, user_home, writes=True)
    edit = await other.edit({"b.txt": "2"})
    landed = await other.land(edit, (await worker.change({"a.txt": "2"})).commit)
    await worker.publish(landed.commit, completed=True)

    assert repository.refs().keys() == {"refs/heads/main", "refs/heads/wfe/run"}
    assert (
        git(repository.remote, "log", "--format=%an %ce", "main..wfe/run").splitlines()
        == ["Dev dev@example.com"] * 2
    )


async def test_each_repository_has_its_own_setup(repository, workspace, tmp_path):
    tables = {"file:///elsewhere": {"setup": "exit 1"}, f"{tmp_path}/*": {"setup": "echo own > x"}}
    worker = Worker(workspace, tmp_path / "worker", setup="exit 2", workspace=tables)
    assert repository.files((await worker.change("cp x seen")).commit)["seen"] == "own"


async def test_an_isolated_call_in_a_folder_adds_branches_but_moves_none_of_the_users(
    repository, workspace, tmp_path
):
    git(repository.clone, "branch", "mine")
    folder = FolderWorkspace(path=str(repository.clone), base=workspace.base)
    worker = Worker(folder, tmp_path / "worker")
    for switch in ("switch -c feat/x", "switch feat/x", "switch mine"):
        async with worker.open(ISOLATED, None, writes=True) as work_dir:
            sh(work_dir.folder, f"git {switch}; echo 1 >> a.txt; git commit -qam More")
            await worker.export_branches(work_dir)
    assert git(repository.clone, "show", "feat/x:a.txt") == "a1\n1"
    assert git(repository.clone, "rev-parse", "mine") == workspace.base
