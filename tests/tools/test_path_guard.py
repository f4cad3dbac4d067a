import os
from pathlib import Path

import pytest

from tests.support.repositories import git, write
from tests.tools.hands import Hands

FILES = {
    ".gitignore": "*.log\n!keep.log\nbuild/\n:odd\n",
    "src/.gitignore": "/local.py\n",
    "src/main.py": "open",
    "keep.log": "open",
    ".env.example": "open",
}
HIDDEN = ["a.log", "build/keep.log", "src/local.py", ".env", "src/.env.prod", ".ENV", ":odd"]


async def assert_closed(hands: Hands, path: str, why: str) -> None:
    assert why in await hands.refusal("read_file", path=path)
    assert why in await hands.refusal("list_files", path=path)
    assert why in await hands.refusal("search_files", path=path, pattern=".")
    assert why in await hands.refusal("edit_file", path=path, old_text="secret", new_text="")
    assert why in await hands.refusal("write_file", path=path, content="")


@pytest.mark.parametrize("place", ["folder", "repository"])
async def test_ignored_files_cannot_be_read_listed_searched_or_written(
    hands: Hands, folder: Path, place: str
) -> None:
    if place == "repository":
        git(folder, "init")
    write(folder, FILES | dict.fromkeys(HIDDEN, "secret"))
    (folder / "innocent").symlink_to(".env")

    for path in [*HIDDEN, "innocent", "src/../.env", "build/new/file", str(folder / "a.log")]:
        await assert_closed(hands, path, "off limits")
    assert (await hands.use("list_files")).split() == sorted([*FILES, "innocent"])
    assert await hands.use("list_files", glob="*.log") == "keep.log"
    assert await hands.use("search_files", pattern="secret") == "No matches."


async def test_no_path_or_link_leads_out_of_the_workspace(hands: Hands, folder: Path) -> None:
    write(folder.parent, {"workspace-2/file": "secret"})
    outside = folder.parent / "workspace-2"
    (folder / "door").symlink_to(outside)
    (folder / "window").symlink_to(outside / "file")
    (folder / "dangling").symlink_to(outside / "new")

    for path in ["..", "../workspace-2/file", str(outside), "door/file", "window", "dangling"]:
        await assert_closed(hands, path, "outside the workspace")
    assert await hands.use("search_files", pattern="secret") == "No matches."
    assert list(outside.iterdir()) == [outside / "file"]


async def test_a_loop_of_links_does_not_hide_a_link_that_leads_out(
    hands: Hands, folder: Path
) -> None:
    write(folder.parent, {"outside/file": "secret"})
    (folder / "door").symlink_to("../outside")
    (folder / "loop").symlink_to("loop")

    await assert_closed(hands, "loop/../door/file", "outside the workspace")


async def test_writing_does_not_reach_through_a_hard_link(hands: Hands, folder: Path) -> None:
    write(folder.parent, {"original": "old"})
    os.link(folder.parent / "original", folder / "copy")

    await hands.use("edit_file", path="copy", old_text="old", new_text="new")

    assert (folder.parent / "original").read_text() == "old"


@pytest.mark.parametrize(
    "path",
    [
        ".git/config",
        ".GIT/hooks/x",
        "a/b/.git",
        ".git. /x",
        "GIT~1/x",
        ".g\u200cit/x",
        ".git::$A/x",
    ],
)
async def test_git_is_closed_in_any_spelling_and_at_any_depth(
    hands: Hands, repository: Path, path: str
) -> None:
    await assert_closed(hands, path, "off limits")


async def test_git_data_under_another_name_is_closed_too(hands: Hands, folder: Path) -> None:
    git(folder, "init", "--separate-git-dir=data")

    await assert_closed(hands, "data/config", "off limits")


async def test_the_rules_of_the_repository_around_a_workspace_count(repository: Path) -> None:
    write(repository, {".gitignore": "*.pem", ".git/info/exclude": "mine"})
    write(repository / "part", dict.fromkeys(["a.pem", "mine", "open"], ""))
    hands = await Hands.of(folder=repository / "part")

    assert await hands.use("list_files") == "open"


@pytest.mark.parametrize("rule", ["scratch/", "*"])
async def test_a_workspace_that_a_repository_ignores_stands_alone(
    repository: Path, rule: str
) -> None:
    write(repository, {".gitignore": rule, "scratch/file": ""})
    hands = await Hands.of(folder=repository / "scratch")

    assert await hands.use("list_files") == "file"
    assert "not a git repository" in await hands.refusal("git_log")


async def test_a_nested_repositorys_files_follow_its_gitignore(
    hands: Hands, repository: Path
) -> None:
    git(repository, "init", "inner")
    write(repository / "inner", {".gitignore": "*.pem", "a.pem": "", "open": ""})

    assert (await hands.use("list_files")).split() == ["inner/.gitignore", "inner/open"]


async def test_a_gitignore_can_gain_rules_but_not_lift_them(hands: Hands, folder: Path) -> None:
    write(folder, {".gitignore": "*.pem\n"})

    await hands.use("edit_file", path=".gitignore", old_text="*.pem", new_text="dist/\n*.pem")
    assert "gain" in await hands.refusal("edit_file", path=".gitignore", old_text="m", new_text="")
    assert "gain" in await hands.refusal("write_file", path="a/.gitignore", content="!*.pem")
    assert "text" in await hands.refusal(
        "edit_file", path=".gitignore", old_text="dist/", new_text="dist/\n#\0"
    )


CREDENTIALS = [
    *("prod.env", ".npmrc", "keys/id_rsa", "Credentials.json", "infra/terraform.tfstate"),
    *("terraform.tfstate.backup", "tls/server.key", "kubeconfig", ".aws/credentials"),
]
SOURCES = [
    *("credentials.py", "secrets.ts", "env.py", "id_rsa.pub", "example.env", "main.tf"),
    *("pkg/kubeconfig/load.go", "src/credentials/config", "keys.json"),
]


async def test_credential_files_are_off_limits_and_source_files_are_not(
    hands: Hands, repository: Path
) -> None:
    write(repository, dict.fromkeys(CREDENTIALS, "hidden") | dict.fromkeys(SOURCES, "open"))
    git(repository, "add", "--all")
    git(repository, "commit", "--message=Add files")

    for path in CREDENTIALS:
        await assert_closed(hands, path, "off limits")
        assert "off limits" in await hands.refusal("git_show", revision=f"HEAD:{path}")
    assert (await hands.use("list_files")).split() == sorted(SOURCES)
    assert await hands.use("search_files", pattern="hidden") == "No matches."
    shown = await hands.use("git_show")
    assert (shown.count("+open"), shown.count("+hidden")) == (len(SOURCES), 0)


async def test_a_folder_in_a_credential_files_place_does_not_open_its_history(
    hands: Hands, repository: Path
) -> None:
    write(repository, {"prod.env": "hidden"})
    git(repository, "add", "--all")
    git(repository, "commit", "--message=Add a file")
    write(repository, {"prod.env": None, "prod.env/a": "open"})

    assert "off limits" in await hands.refusal("git_show", revision="HEAD:prod.env")
    assert "hidden" not in await hands.use("git_diff")
