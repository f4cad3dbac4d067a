from tests.support.repositories import Repository, git, write
from tests.workspace.workers import choose, refusal
from workflow_engine.core.workspaces import FolderWorkspace, GitWorkspace


async def test_the_embedded_default_is_the_repository_around_the_current_folder(
    repository, workspace
):
    write(repository.clone, {"deep/uncommitted": ""})
    chosen = await choose(None, repository.clone / "deep")
    assert chosen == FolderWorkspace(path=str(repository.clone), base=workspace.base)


async def test_there_is_no_workspace_outside_a_repository_or_when_told_so(repository, user_home):
    assert await choose(None, user_home) is None
    assert await choose(None, user_home, fleet=True) is None
    assert await choose("none", repository.clone) is None


async def test_a_folder_needs_neither_a_repository_nor_git(user_home, monkeypatch):
    monkeypatch.setenv("PATH", str(user_home))
    assert await choose("user", user_home.parent) == FolderWorkspace(path=str(user_home))
    assert "no folder 'missing'" in await refusal("missing", user_home)
    assert "needs a git workspace" in await refusal(".", user_home, branch="work")


async def test_a_ref_may_be_a_branch_a_tag_or_any_commit(repository, workspace, tmp_path):
    untagged = repository.commit({"a.txt": "2"})
    tagged = repository.commit({"a.txt": "3"})
    git(repository.clone, "tag", "--annotate", "--message=One", "v1")
    git(repository.clone, "push", "origin", "v1")
    feature = repository.push({"a.txt": "4"}, "feature")
    commits = {"": workspace.base, "#feature": feature, "#v1": tagged, f"#{untagged}": untagged}
    for ref, commit in commits.items():
        chosen = await choose(repository.url + ref, tmp_path)
        assert chosen == GitWorkspace(url=repository.url, base=commit, branches=chosen.branches)
        assert chosen.branches["main"] == repository.refs()["refs/heads/main"]


async def test_a_path_is_a_remote_when_it_is_bare_or_has_a_ref(repository, tmp_path):
    assert (await choose("remote.git", tmp_path)).url == str(repository.remote)
    assert (await choose("clone#main", tmp_path)).url == str(repository.clone)


async def test_a_run_starts_from_its_branch_if_that_exists(repository, workspace, tmp_path):
    tip = repository.push({"a.txt": "2"}, "nightly")
    before = repository.refs()
    assert (await choose(repository.url, tmp_path, branch="nightly", writes=True)).base == tip
    assert (await choose(repository.url, tmp_path, branch="new")).base == workspace.base
    assert repository.refs() == before


async def test_a_remote_that_cannot_give_a_base_is_refused(repository, tmp_path):
    assert "cannot read" in await refusal(f"file://{tmp_path}/missing", tmp_path)
    assert "has no 'nope'" in await refusal(f"{repository.url}#nope", tmp_path)
    assert "such as main" in await refusal(f"{repository.url}#{'1' * 40}", tmp_path)
    empty = Repository.create(tmp_path / "empty", {})
    assert "has no commits" in await refusal(empty.url, tmp_path)
    assert "has no commits" in await refusal(None, empty.clone, fleet=True)


async def test_only_a_run_that_writes_needs_the_right_to_push(repository, tmp_path):
    repository.refuse_pushes()
    assert not (await choose(repository.url, tmp_path)).writable
    assert "cannot push" in await refusal(repository.url, tmp_path, writes=True)


async def test_a_branch_that_could_never_be_pushed_is_refused(repository, tmp_path):
    for branch in ["", "-f", "a..b", "a:b", "HEAD", "@{-1}", "wfe", "refs/heads/x", "main/x", "\0"]:
        assert "branch" in await refusal(repository.url, tmp_path, branch=branch, writes=True)
    assert "is checked out" in await refusal("clone#main", tmp_path, branch="main", writes=True)


async def test_what_the_user_types_is_never_run(repository, tmp_path):
    touch = f"touch {tmp_path}/ran"
    for option in [f"ext::sh -c {touch}", f"--upload-pack={touch}", f"-oProxyCommand={touch}:x"]:
        await refusal(option, tmp_path)
    await refusal(f"{repository.url}#--upload-pack={touch}", tmp_path)
    assert not (tmp_path / "ran").exists()


async def test_a_repository_that_git_does_not_trust_is_refused_not_overlooked(
    repository, monkeypatch
):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert "safe.directory" in await refusal(None, repository.clone)


async def test_the_fleet_default_is_the_remote_at_the_local_head(repository, tmp_path):
    head = repository.push({"a.txt": "2"}, "feature")
    git(tmp_path, "clone", "--branch=feature", repository.url, "colleague")
    Repository(repository.remote, tmp_path / "colleague").push({"a.txt": "3"}, "feature")
    assert await choose(None, repository.clone, fleet=True) == GitWorkspace(
        url=repository.url,
        base=head,
        branches={"main": repository.refs()["refs/heads/main"]},
        local_path=str(repository.clone),
    )


async def test_the_fleet_default_never_leaves_out_local_work(repository):
    write(repository.clone, {"new.txt": ""})
    index = (repository.clone / ".git/index").read_bytes()
    assert "'new.txt'" in await refusal(None, repository.clone, fleet=True)
    assert (repository.clone / ".git/index").read_bytes() == index
    repository.commit({})
    assert "unpushed commits" in await refusal(None, repository.clone, fleet=True)
    git(repository.clone, "remote", "remove", "origin")
    assert "has no remote" in await refusal(None, repository.clone, fleet=True)


async def test_an_old_git_is_refused(repository, user_home, monkeypatch):
    write(user_home, {"git": '#!/bin/sh\ncase "$*" in *version) echo git version 2.34.1;; esac\n'})
    (user_home / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(user_home))
    assert "install git 2.38 or newer" in await refusal(repository.url, user_home)
