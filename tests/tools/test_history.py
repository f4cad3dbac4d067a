from pathlib import Path

import pytest

from tests.support.repositories import Files, git, write
from tests.tools.hands import Hands
from workflow_engine.tools.bounds import MAX_OUTPUT


def commit(repository: Path, subject: str, files: Files) -> None:
    write(repository, files)
    git(repository, "add", "--all", "--force")
    git(repository, "commit", "--message", subject)


def snapshot(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def history(repository: Path) -> None:
    first = {".gitignore": "*.pem\n", "src/a": "one\n", ".env": "secret 1\n", "k.pem": "secret 1\n"}
    commit(repository, "First", first)
    commit(repository, "Second", {"b": "two\n", ".env": "secret 2\n", "k.pem": None})
    write(repository, {"src/a": "three\n", ".env": "secret 3\n"})


async def test_log_diff_and_show_tell_the_history(hands: Hands) -> None:
    assert (await hands.use("git_log")).split()[3::4] == ["Second", "First"]
    assert (await hands.use("git_log", path="src")).split()[3::4] == ["First"]
    assert "-one\n+three" in await hands.use("git_diff")
    assert "+two" in await hands.use("git_diff", revision="HEAD~...main")
    assert "b | 1 +" in await hands.use("git_show", stat=True)
    assert await hands.use("git_show", revision="HEAD:src/a") == "one\n"


async def test_no_argument_shows_an_ignored_file(hands: Hands, repository: Path) -> None:
    for tool, arguments in [
        ("git_diff", {}),
        ("git_diff", {"revision": "HEAD~..HEAD"}),
        ("git_diff", {"path": "*"}),
        ("git_diff", {"path": ":(glob).e*"}),
        ("git_show", {}),
        ("git_show", {"revision": "HEAD~"}),
    ]:
        assert "secret" not in await hands.use(tool, **arguments)
    blob, tree = git(repository, "rev-parse", "HEAD:.env", "HEAD:src").split()
    for revision in ["HEAD:.env", "HEAD~:src/../k.pem", ":.env", ":0:.env", blob, f"{tree}:a"]:
        assert "secret" not in await hands.refusal("git_show", revision=revision)
        assert "not a commit" in await hands.refusal("git_diff", revision=revision)
    assert "off limits" in await hands.refusal("git_diff", path=".env")


async def test_a_merge_shows_no_ignored_file(hands: Hands, repository: Path) -> None:
    git(repository, "checkout", "--force", "-b", "side", "HEAD~")
    commit(repository, "Side", {"side.pem": "secret 4\n", "c": "four\n"})
    git(repository, "checkout", "main")
    git(repository, "merge", "side")

    shown = await hands.use("git_show")

    assert "+four" in shown
    assert "secret" not in shown


async def test_a_workspace_inside_a_repository_sees_only_its_own_files(repository: Path) -> None:
    hands = await Hands.of(folder=repository / "src")

    assert "two" not in await hands.use("git_show")
    assert await hands.use("git_show", revision="HEAD:a") == "one\n"
    assert "outside" in await hands.refusal("git_show", revision="HEAD:../b")


@pytest.mark.parametrize("tool", ["git_diff", "git_log", "git_show"])
async def test_an_option_is_never_taken_for_one(hands: Hands, repository: Path, tool: str) -> None:
    before = snapshot(repository)

    assert "not a commit" in await hands.refusal(tool, revision="--output=out")
    await hands.use(tool, path="--output=out")
    assert snapshot(repository) == before


async def test_the_repositorys_config_starts_no_program_and_nothing_is_written(
    hands: Hands, repository: Path
) -> None:
    program = repository / ".git/hooks/post-index-change"
    write(repository, {str(program): f"#!/bin/sh\ntouch {repository}/ran\n", "b": "two\n"})
    program.chmod(0o755)
    write(repository, {".gitattributes": "a diff=x filter=x=y.z\nb filter=long\n"})
    for key in [
        *("core.fsmonitor", "core.pager", "diff.external", "diff.x.textconv", "diff.x.command"),
        *("filter.x=y.z.clean", "filter.long.process", "gpg.program"),
    ]:
        git(repository, "config", key, str(program))
    git(repository, "config", "filter.long.required", "true")
    before = snapshot(repository)

    assert "+three" in await hands.use("git_diff")
    assert "+one" in await hands.use("git_show", revision="HEAD~")
    await hands.use("git_log")
    await hands.use("list_files")
    assert snapshot(repository) == before


@pytest.mark.parametrize(
    "setting",
    [
        "log.showRoot false",
        "i18n.logOutputEncoding latin1",
        "diff.orderFile gone",
        "color.ui always",
    ],
)
async def test_a_users_taste_in_output_changes_nothing(hands, repository, setting):
    async def outputs():
        first = await hands.use("git_show", revision="HEAD~2")
        return first, await hands.use("git_log"), await hands.use("git_show")

    commit(repository, "Café", {})
    usual = await outputs()
    git(repository, "config", *setting.split())
    assert await outputs() == usual


async def test_a_huge_diff_is_cut(hands: Hands, repository: Path) -> None:
    write(repository, {"b": "line\n" * 100_000})

    diff = await hands.use("git_diff")

    assert "cut" in diff
    assert len(diff) <= MAX_OUTPUT
