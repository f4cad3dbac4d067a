import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.providers.tools.hands import Hands
from tests.support.repositories import write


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
