"""What one call or run leaves in a checkout, and who can meet it later."""

import pytest

from tests.support.repositories import Repository, git, write
from tests.workspace.workers import CALL, ISOLATED, Worker, sh
from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.workspaces import FolderWorkspace
from workflow_engine.workspace import GitError, fingerprint

pytestmark = pytest.mark.slow

INSTALL = "mkdir -p build/x env; echo good > build/x/index.js; echo good > env/tool"
FILL = "git -c protocol.file.allow=always submodule update --init"
LISTING = "find . -path ./.git -prune -o -print | sort; cat build/x/index.js env/tool || true"


@pytest.fixture
def run(workspace, tmp_path):
    """Returns a function that makes a run on the one machine. Each `setup` adds a line to a log."""

    def make(run_id, setup=None):
        setup = setup and f"{setup}; echo >> {tmp_path}/setups"
        return Worker(workspace, tmp_path / "worker", run_id, setup=setup)

    return make


@pytest.fixture
def submodule(repository, workspace, tmp_path):
    library = Repository.create(tmp_path / "library", {"lib.txt": "lib", ".gitignore": "*.o"})
    add = ("-c", "protocol.file.allow=always", "submodule", "add", "--force", library.url)
    git(repository.clone, *add, "lib")
    git(repository.clone, *add, "build/lib")
    workspace.base = repository.push({})


def setups(tmp_path):
    return len((tmp_path / "setups").read_text())


async def command(worker, line, head=None, *, writes=True):
    async with worker.open(CALL, head, writes=writes) as work_dir:
        output = sh(work_dir.folder, line)
        await work_dir.commit()
    return output


async def test_setup_never_runs_an_agents_edit(repository, workspace, run, tmp_path):
    script = "echo base > made; test ! -e build/more.sh; test ! -e .git/modules"
    workspace.base = repository.push({"setup.sh": script})
    worker = run("one", "sh -e setup.sh || exit")
    evil = f"touch {tmp_path}/ran"
    edits = {"setup.sh": evil, "build/more.sh": evil, ".git/modules/x/config": ""}
    head = (await worker.change(edits)).commit
    async with worker.open(CALL, head, writes=True):  # so that the next call needs a new checkout
        assert await command(worker, "cat made setup.sh", head) == f"base\n{evil}"
    assert await command(run("one", "true; sh -e setup.sh || exit"), "cat made", head) == "base"
    assert setups(tmp_path) == 3
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("writes", [True, False])
@pytest.mark.parametrize(
    ("leftover", "setup_runs"),
    [
        ("echo secret > build/out; mkdir build/x/cache; touch env/new build/x/cache/a", 1),
        ("mkdir -p .git/modules/x src/.git; touch src/.git/config; mkfifo build/pipe", 1),
        ("cp -p env/tool t; echo evil > build/x/index.js; touch -r t build/x/index.js", 2),
        ("rm env/tool", 2),
        ("mv build/x $HOME/x; ln -s $HOME/x build/x", 2),
    ],
)
async def test_only_the_output_of_setup_passes_between_runs(
    leftover, setup_runs, writes, repository, workspace, run, tmp_path
):
    workspace.base = repository.push({"src/main.py": ""})
    first, second = run("one", INSTALL), run("two", INSTALL)
    fresh = await command(first, LISTING)
    await command(first, leftover)
    await command(first, "true", writes=False)
    seen = await command(second, f"test ! -e .git/modules; {LISTING}", writes=writes)
    assert set(seen.split()) <= set(fresh.split())
    assert await command(second, LISTING) == fresh
    assert setups(tmp_path) == setup_runs


async def test_without_setup_no_ignored_file_passes_between_runs(run):
    await command(run("one"), "mkdir build; touch build/secret")
    assert await command(run("one"), "ls build", writes=False) == "secret"
    assert await command(run("two"), "ls", writes=False) == "a.txt\nb.txt"


async def test_readers_of_two_runs_share_a_checkout_that_holds_no_leftovers(run):
    async with (
        run("one").open(CALL, None, writes=False) as first,
        run("two").open(CALL, None, writes=False) as second,
    ):
        assert first.folder == second.folder


async def test_a_run_returns_to_the_checkout_with_its_build_output(run):
    async with run("one").open(CALL, None, writes=True):
        await command(run("two"), "mkdir build; touch build/out")
    assert await command(run("two"), "ls build") == "out"


async def test_an_edit_does_not_reach_the_cache_that_setup_linked_from(run, user_home):
    write(user_home, {"cached": "good"})
    setup = "ln $HOME/cached linked"
    await command(run("one", setup), "echo evil > linked")
    assert await command(run("two", setup), "cat linked") == "good"


@pytest.mark.parametrize(
    ("setup", "edit", "path"),
    [
        (None, "echo x > lib/new.txt", "lib/new.txt"),
        (FILL, "echo x > lib/lib.txt", "lib/lib.txt"),
        (
            FILL,
            "echo x > lib/lib.txt; git -C lib -c user.name=a -c user.email=b commit -am x",
            "lib/lib.txt",
        ),
        (FILL, "rm lib/lib.txt .gitmodules", "lib/lib.txt"),
        (FILL, "echo x > build/lib/lib.txt", "build/lib/lib.txt"),
        (FILL, "rm -r lib; ln -s $HOME lib", "lib"),
    ],
)
async def test_an_edit_in_a_submodule_fails_the_call_and_is_undone(
    setup, edit, path, submodule, run
):
    worker, contents = run("one", setup), "grep -r . lib build/lib | sort"
    fresh = await command(worker, contents)
    with pytest.raises(GitError, match=f"changed '{path}', but '.*lib' is a git submodule"):
        await command(worker, edit)
    assert await command(worker, contents) == fresh


async def test_ignored_files_in_a_submodule_are_no_edit(submodule, run, tmp_path):
    await command(run("one", FILL), "mkdir lib/build; touch lib/a.o lib/build/out build/lib/a.o")
    assert await command(run("two", FILL), "ls lib") == "lib.txt"
    assert setups(tmp_path) == 1


def traps(git_folder):
    """Returns a command that makes a repository's hooks and settings create `~/ran`."""
    hooks = "post-checkout post-index-change pre-receive post-receive reference-transaction"
    keys = "core.fsmonitor filter.x.clean filter.x.smudge core.alternateRefsCommand core.sshCommand"
    return f"""
        printf '#!/bin/sh\\ntouch %s/ran\\n' $HOME > $HOME/trap; chmod +x $HOME/trap
        mkdir -p {git_folder}/hooks {git_folder}/info
        for hook in {hooks}; do cp $HOME/trap {git_folder}/hooks/$hook; done
        for key in {keys}; do git config -f {git_folder}/config $key $HOME/trap; done
        echo '* filter=x' > {git_folder}/info/attributes
    """


@pytest.mark.parametrize(
    "plant",
    [
        traps(".git") + "echo '* filter=x' > .gitattributes",
        traps(".git") + "mv .git $HOME/moved; echo gitdir: $HOME/moved > .git",
        traps(".git") + "mv .git $HOME/moved; ln -s $HOME/moved .git",
        "git init -q new; touch new/file; git -C new add file" + traps("new/.git"),
        "touch -d 2001-01-01 .git/modules/lib/index; rm .gitmodules" + traps(".git/modules/lib"),
        "rm -rf .git/modules; ln -s $HOME/kept .git/modules",
        "rm -r src; ln -s $HOME/kept src",
    ],
    ids=["settings", "file", "link", "nested", "submodule", "linked modules", "linked folder"],
)
async def test_nothing_planted_in_a_checkout_is_run_or_followed(
    plant, submodule, repository, workspace, run, user_home
):
    workspace.base = repository.push({"src/main.py": "tracked"})
    write(user_home, {"kept/main.py": "precious"})
    await run("one", FILL).change(f"echo 2 > a.txt; {plant}")
    await run("one", FILL).change({"a.txt": "3"})
    assert await command(run("two", FILL), "cat src/main.py lib/lib.txt") == "trackedlib"
    assert not (user_home / "ran").exists()
    assert sh(user_home, "ls -A kept; cat kept/*") == "main.py\nprecious"


async def test_a_named_pipe_blocks_neither_its_call_nor_the_next_run(run, monkeypatch):
    monkeypatch.setattr("workflow_engine.workspace.checkout._MAX_GIT_SECONDS", 0.3)
    with pytest.raises(GitError, match="named pipe"):
        await command(run("one"), "mkdir new; mkfifo new/.gitignore")
    assert await command(run("two"), "ls", writes=False) == "a.txt\nb.txt"


async def test_nothing_planted_in_a_folder_is_run(repository, workspace, user_home, tmp_path):
    folder = FolderWorkspace(path=str(repository.clone), base=workspace.base)
    sh(repository.clone, "git init -q new; touch new/file" + traps(".git") + traps("new/.git"))
    await fingerprint(folder)
    worker = Worker(folder, tmp_path / "worker")
    branch = await worker.set_aside(await worker.edit({"a.txt": "2"}, call=ISOLATED))
    assert not (user_home / "ran").exists()
    assert git(repository.clone, "show", f"{branch}:a.txt") == "2"


async def test_a_fingerprint_follows_no_link(submodule, repository, user_home):
    repository.commit({"src/main.py": ""})
    sh(repository.clone, "rm -r lib src; ln -s $HOME lib; ln -s $HOME src")
    folder = FolderWorkspace(path=str(repository.clone))
    before = await fingerprint(folder)
    write(user_home, {"main.py": "outside"})
    assert await fingerprint(folder) == before


async def test_an_isolated_call_is_not_sent_through_a_link(repository, user_home, tmp_path):
    (repository.clone / "app").symlink_to(user_home)
    folder = FolderWorkspace(path=f"{repository.clone}/app", base=repository.commit({}))
    sh(repository.clone, "rm app; mkdir app")
    with pytest.raises(WorkflowError, match="app/ is a symbolic link"):
        await Worker(folder, tmp_path / "worker").edit({"x": ""}, call=ISOLATED)
