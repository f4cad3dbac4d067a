"""Which ignored files are within reach, and which files may never be changed."""

import time
from pathlib import Path

import pytest

from tests.support.repositories import git, write
from tests.tools.hands import Hands
from workflow_engine.core.settings import Settings
from workflow_engine.tools.file_kinds import creation_time


def later_than_every_file(folder: Path) -> float:
    """Waits for a tick of the file system's clock, and returns the time."""
    probe = folder.parent / "probe"
    probe.touch()
    first = creation_time(probe)
    assert abs(first - time.time()) < 600, "this file system records no times of creation"
    while creation_time(probe) == first:
        probe.unlink()
        probe.touch()
    return creation_time(probe)


async def test_ignored_files_that_the_run_made_are_open_and_older_ones_are_not(folder):
    write(folder, {".gitignore": "out/\n", "out/old": "secret", "out/database": "secret"})
    started = later_than_every_file(folder)
    first, second = [await Hands.in_run(folder, run_started=started) for _ in range(2)]

    await first.use("write_file", path="out/notes/a", content="made")
    await first.use("run_command", command="echo made | tee out/b out/.env >> out/database")

    assert await second.use("read_file", path="out/b") == "1\tmade"
    await second.use("edit_file", path="out/notes/a", old_text="made", new_text="edited")
    assert (await second.use("list_files", path="out")).split() == ["out/b", "out/notes/a"]
    assert await second.use("search_files", path="out", pattern="secret") == "No matches."
    assert await second.use("list_files") == ".gitignore"
    for path in ("out/old", "out/database", "out/.env"):
        assert "off limits" in await second.refusal("read_file", path=path)
        assert "off limits" in await second.refusal("write_file", path=path, content="")


async def test_a_checkout_opens_its_ignored_files_but_not_committed_ones_or_history(tmp_path):
    tree = tmp_path / "workspaces/remote/checkouts/0/tree"
    write(tree, {".gitignore": "*.log\n", "kept.log": "secret", "gone.log": "secret"})
    git(tree, "init")
    git(tree, "add", "--force", ".")
    git(tree, "commit", "--message=Add files")
    git(tree, "rm", "gone.log")
    write(tree, {"build.log": "made"})
    hands = await Hands.in_run(tree, Settings(home=tmp_path))

    assert await hands.use("read_file", path="build.log") == "1\tmade"
    assert "off limits" in await hands.refusal("read_file", path="kept.log")
    assert "off limits" in await hands.refusal("git_show", revision="HEAD:gone.log")
    assert "secret" not in await hands.use("git_show", path="gone.log")


@pytest.mark.parametrize("top", [".claude", ".agents", ".wfe"])
async def test_scratch_folders_are_open_and_configuration_is_not(hands, folder, top):
    private = [f"{top}/{name}" for name in ("settings.local.json", "work/.env", "worktrees/a/b")]
    write(folder, {".gitignore": top, f"{top}/work/a": "brief"} | dict.fromkeys(private, "secret"))

    assert await hands.use("read_file", path=f"{top}/work/a") == "1\tbrief"
    await hands.use("write_file", path=f"{top}/work/b", content="spec")
    assert (await hands.use("list_files", path=top)).split() == [f"{top}/work/a", f"{top}/work/b"]
    for path in private:
        assert "off limits" in await hands.refusal("read_file", path=path)
    for name in ("settings.json", "Hooks/a", "agents/a.md", "work/../skills/a/SKILL.md", "a.sh"):
        assert "off limits" in await hands.refusal("write_file", path=f"{top}/{name}", content="")


async def test_settings_can_be_read_but_not_changed_even_through_a_link(hands, folder):
    names = ["wfe.toml", ".mcp.json", ".codex/config.toml", "app/.claude/agents/a.md"]
    write(folder, dict.fromkeys(names, "text") | {".wfe/work/a": "", "types/a.md": "text"})
    (folder / "link").symlink_to("wfe.toml")
    (folder / ".wfe/agents").symlink_to("../types")

    for path in [*names, "link", ".wfe/agents/a.md"]:
        assert await hands.use("read_file", path=path) == "1\ttext"
        assert "off limits" in await hands.refusal("write_file", path=path, content="")


async def test_installed_dependencies_can_only_be_read(hands, folder):
    names = ["web/node_modules/a/index.js", ".venv/lib/python3.11/site-packages/a.py"]
    write(folder, dict.fromkeys([*names, ".venv/pip.conf", "vendor/a.go"], "code"))
    write(folder, {".gitignore": "node_modules\n.venv\n"})

    for path in names:
        assert await hands.use("read_file", path=path) == "1\tcode"
        assert "only be read" in await hands.refusal("write_file", path=path, content="")
    assert await hands.use("search_files", path=".venv", pattern="code") == f"{names[1]}:1:code"
    assert await hands.use("search_files", pattern="code") == "vendor/a.go:1:code"
    await hands.use("edit_file", path="vendor/a.go", old_text="code", new_text="committed code")


async def test_the_projects_absolute_paths_mean_the_workspace(folder):
    project = folder.parent / "project"
    write(project, {"a": "original"})
    write(folder, {"a": "checkout", ".env": "secret"})
    hands = await Hands.in_run(folder, project_path=str(project))

    assert await hands.use("read_file", path=f"{project}/a") == "1\tcheckout"
    await hands.use("write_file", path=f"{project}/b", content="new")
    assert (await hands.use("list_files", path=str(project))).split() == ["a", "b"]
    assert not (project / "b").exists()
    assert "off limits" in await hands.refusal("read_file", path=f"{project}/.env")
    for path in (f"{project}/../project/a", f"{project}-2/a"):
        assert "outside" in await hands.refusal("read_file", path=path)
