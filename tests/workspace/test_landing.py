import asyncio
import os
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.repositories import Repository, git, write
from tests.workspace.workers import FILES, ISOLATED, Worker, until
from workflow_engine.core.workspaces import Landed
from workflow_engine.workspace import Conflict, GitError, runs

pytestmark = pytest.mark.slow


async def test_edits_made_side_by_side_land_as_a_line_of_commits(repository, worker, other):
    edit = await other.edit({"b.txt": None, "c.txt": "c"})
    first = await worker.change({"a.txt": "2"})
    second = await other.land(edit, first.commit)
    third = await worker.change("cat a.txt c.txt > seen", second.commit)
    assert repository.files(third.commit)["seen"] == "2c"
    assert git(repository.remote, "show", "-s", "--format=%P%n%B", second.commit) == (
        f"{first.commit}\nEdit the files\n\nWfe-Run: run\nWfe-Call: 1\n"
    )


async def test_a_conflict_names_its_files_and_keeps_its_commit(repository, worker, other):
    edit = await other.edit({"a.txt": "theirs", "b.txt": "fine"})
    head = (await worker.change({"a.txt": "ours"})).commit
    conflict = await other.land(edit, head)
    assert conflict.files == ["a.txt"]
    fetch = await other.keep(edit)
    await worker.publish(head, completed=True)
    assert repository.files(fetch.split()[-1])["a.txt"] == "theirs"


async def test_an_agents_own_commits_become_one(repository, worker, workspace):
    landed = await worker.change(
        "git switch -qc mine; echo 2 > a.txt; git commit -qam One; git rm -q b.txt;"
        "git commit -qm Two; git init -q tool; echo 3 > tool/c.txt;"
        "git init -q b.txt; echo 4 > b.txt/d.txt"
    )
    assert git(repository.remote, "rev-parse", f"{landed.commit}^") == workspace.base
    assert repository.files(landed.commit) == {
        ".gitignore": "build/",
        "a.txt": "2",
        "b.txt/d.txt": "4",
        "tool/c.txt": "3",
    }


async def test_modes_links_binary_files_and_odd_names_reach_the_next_machine(worker, other):
    odd = {"-rf": b"\0\xff\r\n", 'line\nbreak "*"': b"x", ":(top)é": b"y"}
    head = (await worker.change(odd)).commit
    head = (await worker.change("chmod +x a.txt; rm b.txt; ln -s /nowhere b.txt", head)).commit
    async with other.open(ISOLATED, head, writes=False) as work_dir:
        assert {name: (work_dir.folder / name).read_bytes() for name in odd} == odd
        assert os.access(work_dir.folder / "a.txt", os.X_OK)
        assert (work_dir.folder / "b.txt").readlink() == Path("/nowhere")


async def test_a_submodule_that_setup_cloned_stays_and_is_never_moved(
    repository, workspace, tmp_path
):
    library = Repository.create(tmp_path / "library", {"lib.txt": "lib"})
    git(
        repository.clone, "-c", "protocol.file.allow=always", "submodule", "add", library.url, "lib"
    )
    workspace.base = repository.push({})
    setup = "git -c protocol.file.allow=always submodule update --init"
    worker = Worker(workspace, tmp_path / "worker", setup=setup)
    head = (await worker.change("cp lib/lib.txt one; git -C lib checkout -q --orphan x")).commit
    head = (await worker.change("git status; cp lib/lib.txt two", head)).commit
    assert git(repository.remote, "diff", "--name-only", workspace.base, head) == "one\ntwo"


async def test_a_submodule_in_an_ignored_folder_does_not_get_in_the_way(
    repository, workspace, worker
):
    add = ("submodule", "add", "--force", repository.url, "build/lib")
    git(repository.clone, "-c", "protocol.file.allow=always", *add)
    workspace.base = repository.push({})
    head = (await worker.change({"a.txt": "2"})).commit
    assert git(repository.remote, "diff", "--name-only", workspace.base, head) == "a.txt"


async def test_the_users_git_settings_reach_the_remote_but_not_the_files(
    repository, workspace, user_home, tmp_path, monkeypatch
):
    config = f"""
[url "{repository.url}"]\ninsteadOf = work:project
[core]\nautocrlf = true\nhooksPath = ~/hooks
[push]\ngpgSign = true
[user]\nuseConfigOnly = true
[safe]\nbareRepository = explicit
"""
    write(user_home, {".gitconfig": config, ".config/git/ignore": "*.txt"})
    write(user_home, {"hooks/pre-push": "#!/bin/sh\nexit 1\n"})
    (user_home / "hooks/pre-push").chmod(0o755)
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "of-a-hook"))
    workspace.url = "work:project"
    landed = await Worker(workspace, tmp_path / "worker").change({"new.txt": "1\r\n2"})
    assert repository.files(landed.commit)["new.txt"] == "1\r\n2"


async def test_a_server_that_hands_out_only_tips_still_gives_the_base(
    repository, worker, user_home
):
    write(user_home, {".gitconfig": "[protocol]\nversion = 0\n"})
    repository.push({"a.txt": "pushed after the run started"})
    landed = await worker.change("cp a.txt seen")
    assert repository.files(landed.commit)["seen"] == "a"


async def test_paid_work_outlasts_a_short_outage(repository, worker, tmp_path, monkeypatch):
    edit = await worker.edit({"a.txt": "2"})
    repository.remote.rename(tmp_path / "away")
    with pytest.raises(GitError, match="git push failed"):
        await worker.land(edit, None)

    trace = tmp_path / "trace"
    trace.touch()
    monkeypatch.setenv("GIT_TRACE", str(trace))
    monkeypatch.setattr(runs, "RETRY_PAUSES", [0.01] * 1000)
    landing = asyncio.create_task(worker.land(edit, None))
    await until(lambda: trace.read_text().count("git push") >= 2)
    (tmp_path / "away").rename(repository.remote)
    assert repository.files((await landing).commit)["a.txt"] == "2"


async def test_a_stale_attempt_cannot_overwrite_the_winners_branch(repository, worker, other):
    won = await worker.set_aside(await worker.edit({"a.txt": "won"}, call=ISOLATED))
    await other.set_aside(await other.edit({"a.txt": "stale"}, call=ISOLATED))
    assert await worker.publish(None, completed=True) is None
    assert repository.files(won)["a.txt"] == "won"


edits = st.dictionaries(
    st.sampled_from(["a.txt", "b.txt", "new/c d", "é"]), st.sampled_from(["1", "2"]), min_size=1
)


@settings(
    max_examples=8,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(edits, min_size=2, max_size=4))
async def test_each_edit_lands_whole_or_conflicts_and_changes_nothing(
    repository, workspace, tmp_path, calls
):
    home = Path(mkdtemp(dir=tmp_path))
    workers = [Worker(workspace, home / name) for name in "xy"]
    head, landed = None, {}
    for number, files in enumerate(calls):
        worker = workers[number % 2]
        outcome = await worker.land(await worker.edit(files), head)
        agrees = all(landed.get(name, text) == text for name, text in files.items())
        assert isinstance(outcome, Landed if agrees else Conflict)
        if agrees:
            head, landed = outcome.commit, landed | files
    assert repository.files(head) == FILES | landed
