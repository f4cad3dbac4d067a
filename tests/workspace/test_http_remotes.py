"""A remote on the network, which wants a password and has its bad moments."""

import pytest

from tests.support.repositories import git, write
from tests.workspace.git_server import PASSWORD, GitServer
from tests.workspace.workers import CALL, choose, refusal
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.workspace import GitError, runs


@pytest.fixture(autouse=True)
def server(repository, workspace):
    with GitServer(repository.remote) as server:
        workspace.url = server.url
        yield server


async def test_a_credential_helper_serves_a_whole_run(server, repository, worker, other, user_home):
    server.is_private = True
    server.log_in(user_home)
    assert (await choose(server.url, user_home, writes=True)).writable
    edit = await other.edit({"b.txt": "2"})
    landed = await other.land(edit, (await worker.change({"a.txt": "2"})).commit)
    changes = await worker.publish(landed.commit, completed=True)
    assert changes.diffstat.startswith("2 files changed")
    assert repository.refs().keys() == {"refs/heads/main", "refs/heads/wfe/run"}


async def test_a_password_in_the_url_does_not_pass_a_check_that_its_worker_would_fail(
    server, tmp_path
):
    refused = await refusal(server.url_with_password, tmp_path, writes=True)
    assert "credential helper" in refused and PASSWORD not in refused


async def test_a_password_in_origin_serves_a_fleets_check_and_is_not_stored(server, repository):
    server.is_private = True
    git(repository.clone, "remote", "set-url", "origin", server.url_with_password)
    assert (await choose(None, repository.clone, fleet=True, writes=True)).url == server.url


async def test_a_missing_or_wrong_password_is_refused_without_a_prompt_or_a_leak(
    server, user_home, monkeypatch
):
    write(user_home, {"dialog": "#!/bin/sh\ntouch $HOME/asked\n"})
    (user_home / "dialog").chmod(0o755)
    monkeypatch.setenv("SSH_ASKPASS", str(user_home / "dialog"))
    server.is_private = True
    for who in ["s3cret", "you:s3cret", "me:s3cret@x", "me:s3cret/x", "me:s3cret#x"]:
        url = server.url.replace("://", f"://{who}@")
        assert "s3cret" not in await refusal(url, user_home, fleet=True)
    assert not (user_home / "asked").exists()


async def test_a_worker_that_may_only_read_stops_the_run_before_a_call_is_paid_for(worker):
    async with worker.open(CALL, None, writes=False) as work_dir:
        assert (work_dir.folder / "a.txt").read_text() == "a"
    with pytest.raises(WorkflowError, match="git push failed") as failure:
        await worker.edit({"a.txt": "2"})
    assert failure.value.code == ErrorCode.AGENT_START


async def test_a_push_that_breaks_off_is_tried_again_and_a_rejected_one_is_not(
    server, repository, worker, user_home, monkeypatch
):
    server.log_in(user_home)
    edits = [await worker.edit({"a.txt": text}) for text in "23"]
    monkeypatch.setattr(runs, "RETRY_PAUSES", [0])
    server.posts_to_fail = 1
    assert repository.files((await worker.land(edits[0], None)).commit)["a.txt"] == "2"

    monkeypatch.setattr(runs, "RETRY_PAUSES", [3600])
    repository.refuse_pushes()
    with pytest.raises(GitError, match="declined"):
        await worker.land(edits[1], None)


async def test_a_fetch_that_breaks_off_does_not_fetch_every_branch(server, repository, worker):
    unrelated = repository.push({"a.txt": "2"}, "unrelated")
    server.posts_to_fail = 1
    async with worker.open(CALL, None, writes=False) as work_dir:
        assert unrelated not in git(
            work_dir.folder, "cat-file", "--batch-all-objects", "--batch-check"
        )
