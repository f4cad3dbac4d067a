import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.repositories import Repository, git, write
from tests.tools.hands import Hands
from workflow_engine.core.settings import Settings
from workflow_engine.tools.toolbox import Toolbox
from workflow_engine.workspace.mirror import mirrors_folder


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    around=st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"\xff", b"\xef\xbb\xbf"])),
    end=st.sampled_from([b"\n", b"\r\n"]),
    mode=st.sampled_from([0o600, 0o644, 0o755]),
)
def test_an_edit_keeps_every_other_byte_the_line_ends_and_the_mode(
    around: list[bytes], end: bytes, mode: int
) -> None:
    async def edit(folder: Path) -> None:
        hands = await Hands.of(folder=folder)
        await hands.use("edit_file", path="file", old_text="(x\ny)", new_text="1\n\\2\r\n3")

    rest = b"".join(around)
    with TemporaryDirectory() as name:
        path = Path(name, "file")
        path.write_bytes(rest + end.join([b"(x", b"y)"]) + rest)
        path.chmod(mode)

        asyncio.run(edit(path.parent))

        assert path.read_bytes() == rest + end.join([b"1", b"\\2", b"3"]) + rest
        assert path.stat().st_mode & 0o777 == mode
        assert list(path.parent.iterdir()) == [path]


async def test_an_edit_needs_exactly_one_match_unless_it_asks_for_all(
    hands: Hands, folder: Path
) -> None:
    write(folder, {"a": "x x"})

    assert "not in" in await hands.refusal("edit_file", path="a", old_text="y", new_text="z")
    assert "2 times" in await hands.refusal("edit_file", path="a", old_text="x", new_text="z")
    await hands.use("edit_file", path="a", old_text="x", new_text="z", replace_all=True)
    assert (folder / "a").read_text() == "z z"


async def test_an_edit_cannot_blow_a_file_up(hands: Hands, folder: Path) -> None:
    write(folder, {"a": "x" * 100_000})

    assert "would be over" in await hands.refusal(
        "edit_file", path="a", old_text="x", new_text="y" * 100_000, replace_all=True
    )


async def test_writing_makes_folders_and_keeps_a_files_bom_and_line_ends(
    hands: Hands, folder: Path
) -> None:
    await hands.use("write_file", path="new/deep/a", content="\ufeffold\r\n")
    await hands.use("edit_file", path="new/deep/a", old_text="old", new_text="edited")
    await hands.use("write_file", path="new/deep/a", content="one\ntwo\n")

    assert (folder / "new/deep/a").read_bytes() == b"\xef\xbb\xbfone\r\ntwo\r\n"


async def test_concurrent_edits_of_one_file_all_land(folder: Path) -> None:
    write(folder, {"a": "".join(f"<{n}>\n" for n in range(30)) + "padding\n" * 100_000})
    calls = [await Hands.of(folder=folder) for _ in range(30)]

    await asyncio.gather(
        *(
            hands.use("edit_file", path="a", old_text=f"<{n}>", new_text="done")
            for n, hands in enumerate(calls)
        )
    )

    assert (folder / "a").read_text().count("done") == 30


async def test_writing_a_whole_file_cannot_undo_another_calls_edit(
    hands: Hands, folder: Path
) -> None:
    write(folder, {"a": "one two"})
    await hands.use("read_file", path="a")
    other = await Hands.of(folder=folder)
    await other.use("edit_file", path="a", old_text="two", new_text="2")

    assert "read it first" in await hands.refusal("write_file", path="a", content="1 two")
    await hands.use("read_file", path="a")
    await hands.use("write_file", path="a", content="1 2")
    assert (folder / "a").read_text() == "1 2"


@pytest.mark.parametrize(
    ("encoding", "text"), [("cp1252", "// Fenêtre\nprêt v1 €\n"), ("shift_jis", "表示\n日本 v1\n")]
)
async def test_a_file_that_is_not_utf8_keeps_its_bytes_when_text_is_copied_as_shown(
    hands: Hands, folder: Path, encoding: str, text: str
) -> None:
    write(folder, {"a": text.encode(encoding)})
    shown = (await hands.use("read_file", path="a")).splitlines()[:2]
    first, second = (line.partition("\t")[2] for line in shown)

    await hands.use("edit_file", path="a", old_text=second, new_text=second.replace("v1", "v2"))
    assert (folder / "a").read_bytes() == text.replace("v1", "v2").encode(encoding)
    await hands.use("write_file", path="a", content=f"{first}\n{second}\n")
    assert (folder / "a").read_bytes() == text.encode(encoding)


@pytest.mark.parametrize("text", ["prêt", "pr\ufffdt", r"'\xff'"])
async def test_text_that_would_corrupt_a_file_that_is_not_utf8_is_refused(
    hands: Hands, folder: Path, text: str
) -> None:
    before = b"pr\xeat = '\\xff' v1"
    write(folder, {"a": before})
    await hands.use("read_file", path="a")

    assert "not UTF-8" in await hands.refusal("write_file", path="a", content=text)
    assert "not UTF-8" in await hands.refusal("edit_file", path="a", old_text="v1", new_text=text)
    assert (folder / "a").read_bytes() == before


async def test_an_escape_is_plain_text_in_a_utf8_file(hands: Hands, folder: Path) -> None:
    await hands.use("write_file", path="a", content=r"é \xe9")

    assert (folder / "a").read_bytes() == r"é \xe9".encode()


@pytest.mark.parametrize("is_filled", [True, False])
async def test_a_write_inside_a_submodule_is_refused_only_in_a_checkout(
    tmp_path: Path, is_filled: bool
) -> None:
    worker = Settings(home=tmp_path / "home")
    library = Repository.create(tmp_path / "library", {"a": "one"})
    project = Repository.create(mirrors_folder(worker) / "project", {"src/b": "two"})
    git(
        project.clone,
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        library.url,
        "src/lib",
    )
    project.commit({})
    if not is_filled:
        git(project.clone, "submodule", "deinit", "--force", "src/lib")
    hands = await Hands.of(Toolbox(worker), folder=project.clone / "src")

    for refusal in (
        await hands.refusal("write_file", path="lib/new/file", content="x"),
        await hands.refusal("edit_file", path="lib/a", old_text="one", new_text="1"),
    ):
        assert "lib is a git submodule" in refusal
    assert not (project.clone / "src/lib/new").exists()
    await hands.use("write_file", path="library/file", content="x")
    in_own_folder = await Hands.of(folder=project.clone)
    assert (
        await in_own_folder.use("write_file", path="src/lib/b", content="x") == "Wrote src/lib/b."
    )
