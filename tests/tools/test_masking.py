from pathlib import Path

import pytest

from tests.support.repositories import git, write
from tests.tools.hands import Hands
from tests.tools.test_mcp_servers import WEATHER, toolbox_with
from workflow_engine.machine.secrets import MASK
from workflow_engine.tools.bounds import MAX_LINE, MAX_OUTPUT

SECRET = "q7Zr0dummy4Lk92mXw81" * 3


@pytest.fixture(autouse=True)
def secret(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SOME_API_KEY", SECRET)


async def test_results_and_errors_of_built_in_tools_are_masked(
    hands: Hands, repository: Path
) -> None:
    write(repository, {"a": f"key = {SECRET}\n"})
    git(repository, "add", "--all")
    git(repository, "commit", "--message=Add a file")

    for text in (
        await hands.use("read_file", path="a"),
        await hands.use("search_files", pattern="key"),
        await hands.use("git_show"),
        await hands.use("run_command", command="cat a"),
        await hands.refusal("read_file", path=SECRET),
    ):
        assert MASK in text
        assert SECRET not in text
    assert await hands.use("search_files", pattern=SECRET[:6]) == "No matches."


@pytest.mark.parametrize("length", [MAX_LINE, MAX_OUTPUT])
async def test_a_cut_leaves_no_part_of_a_secret(
    hands: Hands, repository: Path, length: int
) -> None:
    write(repository, {"a": "." * (length // 2 - 30) + SECRET + "." * length})
    git(repository, "add", "--all")
    git(repository, "commit", "--message=Add a file")

    assert SECRET[:6] not in await hands.use("read_file", path="a")
    assert SECRET[:6] not in await hands.use("git_show", revision="HEAD:a")


async def test_an_mcp_servers_results_are_masked() -> None:
    async with toolbox_with(command=WEATHER, pass_env=["SOME_API_KEY"]) as toolbox:
        hands = await Hands.of(toolbox)

        assert await hands.use("mcp__w__variable", name="SOME_API_KEY") == MASK


async def test_the_mask_is_never_written_over_the_secret(hands: Hands, folder: Path) -> None:
    write(folder, {"a": f"v1 {SECRET}"})
    shown = (await hands.use("read_file", path="a")).removeprefix("1\t")

    assert "around it" in await hands.refusal("write_file", path="a", content=shown)
    assert "around it" in await hands.refusal("edit_file", path="a", old_text=shown, new_text="")
    await hands.use("edit_file", path="a", old_text="v1", new_text="v2")
    assert (folder / "a").read_text() == f"v2 {SECRET}"
