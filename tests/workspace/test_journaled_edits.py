"""What a call's journal carries from one machine's checkout to another's."""

import pytest

from tests.support.repositories import git
from tests.workspace.workers import CALL, Worker, choose, sh
from workflow_engine.runtime.calls.journal import Journal
from workflow_engine.store.journal import unpack_entry

pytestmark = pytest.mark.slow

MSGPACK_HEADER_BYTES = 5


async def take_turns(journal, work_dir, *commands):
    for command in commands:
        sh(work_dir.folder, command)
        await journal.add_turn(command, [], acted=True, is_answer=False)


def stored(journal):
    packed = journal.unsent().entries
    return [unpack_entry(bytes(entry)[MSGPACK_HEADER_BYTES:]) for entry in packed]


@pytest.fixture
async def machines(repository, workspace, tmp_path):
    """Two workers of a run on the branch `work`, which lacks a commit of main's."""
    repository.push({"a.txt": "branch"}, "work")
    git(repository.clone, "reset", "--hard", workspace.base)
    repository.push({"b.txt": "main"})
    chosen = await choose(f"{repository.url}#work", tmp_path, writes=True)
    repository.push({"late.txt": "late"}, "late")
    return [Worker(chosen, tmp_path / name) for name in ("first", "second")]


@pytest.mark.parametrize(
    ("before", "after", "branch"),
    [
        (["git merge main", "echo more > c.txt"], "true", "main"),
        (["git merge --no-commit main"], "git commit -qm Merge; git fsck", "main"),
        (["git pull --no-rebase {url} late"], "true", "late"),
        (["git merge --no-commit main"], "git merge --abort; touch c.txt", None),
        (["git merge --no-commit main", "git merge --abort"], "touch c.txt", None),
    ],
)
async def test_a_merge_moves_with_its_call(machines, repository, before, after, branch):
    first, second = machines
    async with first.open(CALL, None, writes=True) as work_dir:
        await (journal := Journal([], work_dir.parent)).restore(work_dir)
        await take_turns(journal, work_dir, *(step.format(url=repository.url) for step in before))

    journal = Journal(stored(journal), None)
    async with second.open(CALL, journal.head, writes=True) as work_dir:
        await journal.restore(work_dir)
        await take_turns(journal, work_dir, after)
        landed = await second.land(await work_dir.commit(), None)

    parents = git(repository.remote, "rev-parse", f"{landed.commit}^@").split()
    assert parents[1:] == ([repository.refs()[f"refs/heads/{branch}"]] if branch else [])
    assert repository.files(landed.commit)["b.txt"] == ("main" if branch else "b")


async def test_a_merge_outlasts_a_conflict_and_then_a_move(machines, repository):
    first, second = machines
    head = (await second.change({"a.txt": "ours"})).commit
    async with first.open(CALL, None, writes=True) as work_dir:
        await (journal := Journal([], work_dir.parent)).restore(work_dir)
        await take_turns(journal, work_dir, "git merge main; echo theirs > a.txt")
        edit = await work_dir.commit()
        await work_dir.show_conflict(edit, await first.land(edit, head))
        await journal.move_to(head)

    journal = Journal(stored(journal), None)
    async with second.open(CALL, journal.head, writes=True) as work_dir:
        await journal.restore(work_dir)
        assert await work_dir.unresolved_files(await work_dir.commit()) == ["a.txt"]
        sh(work_dir.folder, "echo both > a.txt")
        edit = await work_dir.commit()
    assert (edit.parent, *edit.merged) == (head, repository.refs()["refs/heads/main"])


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("mkdir new; seq 2200000 > new/large", "their patch is over 16 MiB"),
        ("mkdir new; mkfifo new/.gitignore", "git could not read the checkout"),
    ],
)
async def test_edits_that_cannot_be_saved_cost_only_the_later_turns(
    worker, other, monkeypatch, trouble, cause
):
    async with worker.open(CALL, None, writes=True) as work_dir:
        await (journal := Journal([], work_dir.parent)).restore(work_dir)
        await take_turns(journal, work_dir, "touch early")
        with monkeypatch.context() as patch:
            if "mkfifo" in trouble:
                patch.setattr("workflow_engine.workspace.checkpoints._MAX_GIT_SECONDS", 0.1)
            await take_turns(journal, work_dir, trouble, "rm -r new; touch late")
        edit = await work_dir.commit()
        assert sh(work_dir.folder, f"git diff --name-only HEAD {edit.commit}") == "early\nlate"

    entries = stored(journal)
    [note] = [entry.step.text for entry in entries if entry.step]
    assert cause in note and sum(entry.turn is not None for entry in entries) == 3
    journal = Journal(entries, None)
    async with other.open(CALL, journal.head, writes=True) as work_dir:
        await journal.restore(work_dir)
        assert sh(work_dir.folder, "ls").split() == ["a.txt", "b.txt", "early"]
    assert journal.saved[0] == "touch early" and trouble not in journal.saved
