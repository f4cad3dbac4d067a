import pytest

from tests.support.repositories import Repository, git, write
from tests.workspace.workers import CALL, ISOLATED, Worker
from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.workspaces import FolderWorkspace
from workflow_engine.workspace import fingerprint


async def test_agents_share_a_folder_in_place(user_home, tmp_path):
    for workspace, folder in [(FolderWorkspace(path=str(user_home)), user_home), (None, None)]:
        worker = Worker(workspace, tmp_path / "worker")
        async with worker.open(CALL, None, writes=True) as work_dir:
            assert work_dir.folder == folder
            assert await work_dir.commit() is None
        assert await worker.publish(None, completed=True) is None


async def test_a_missing_folder_or_isolation_without_a_repository_is_fatal(user_home, tmp_path):
    with pytest.raises(WorkflowError, match="has no folder"):
        await Worker(FolderWorkspace(path=f"{user_home}/gone"), tmp_path).edit({})
    with pytest.raises(WorkflowError, match="needs a git repository"):
        await Worker(FolderWorkspace(path=str(user_home)), tmp_path).edit({}, call=ISOLATED)


async def test_an_isolated_call_adds_a_branch_and_touches_nothing_else(repository, tmp_path):
    clone = repository.clone
    base = repository.commit({"app/main.py": "pinned"})
    head = repository.commit({"app/main.py": "committed during the run"})
    write(clone, {"app/main.py": "uncommitted"})
    index = (clone / ".git/index").read_bytes()

    worker = Worker(FolderWorkspace(path=f"{clone}/app", base=base), tmp_path / "worker")
    branch = await worker.set_aside(await worker.edit("cp main.py copy.py", call=ISOLATED))

    assert git(clone, "show", f"{branch}:app/copy.py") == "pinned"
    assert git(clone, "rev-parse", "main") == head
    assert (clone / ".git/index").read_bytes() == index
    assert [path.read_text() for path in (clone / "app").iterdir()] == ["uncommitted"]


@pytest.mark.parametrize("place", ["clone", "clone/build", "user"])
async def test_a_fingerprint_changes_with_every_edit(place, repository, tmp_path):
    folder = tmp_path / place
    write(folder, {"a.txt": "a", "b.txt": "b"})
    workspace = FolderWorkspace(path=str(folder))
    seen = [await fingerprint(workspace)]
    assert await fingerprint(workspace) == seen[0]
    for edit in [{"a.txt": "longer"}, {"new/c.txt": ""}, {"b.txt": None}]:
        write(folder, edit)
        seen.append(await fingerprint(workspace))
    assert len(set(seen)) == 4


async def test_a_fingerprint_sees_into_nested_repositories_and_submodules(repository, tmp_path):
    library = Repository.create(tmp_path / "library", {"lib.txt": "lib"})
    git(
        repository.clone, "-c", "protocol.file.allow=always", "submodule", "add", library.url, "lib"
    )
    git(repository.clone, "clone", library.url, "nested")
    workspace = FolderWorkspace(path=str(repository.clone))
    seen = {await fingerprint(workspace)}
    for name in ("lib/lib.txt", "nested/lib.txt"):
        write(repository.clone, {name: "edited"})
        seen.add(await fingerprint(workspace))
    git(repository.clone, "submodule", "deinit", "--force", "lib")
    assert len(seen | {await fingerprint(workspace)}) == 4


async def test_a_fingerprint_overlooks_ignored_files_and_commits(repository):
    workspace, script = FolderWorkspace(path=str(repository.clone)), repository.clone / "flow.js"
    write(repository.clone, {"new.txt": "", "b.txt": None})
    index = (repository.clone / ".git/index").read_bytes()
    before = await fingerprint(workspace, [script])
    assert (repository.clone / ".git/index").read_bytes() == index
    repository.commit({"build/out": "", "flow.js": "return 1"})
    assert await fingerprint(workspace, [script]) == before
