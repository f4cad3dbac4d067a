import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.repositories import write
from tests.tools.hands import Hands
from workflow_engine.tools.bounds import MAX_FILE_BYTES, MAX_LINE, MAX_OUTPUT


async def test_lines_are_numbered_and_shown_without_bom_or_line_ends(
    hands: Hands, folder: Path
) -> None:
    write(folder, {"a": b"\xef\xbb\xbfone\r\nt\xffo\x0c\nthree"})

    lines, _, note = (await hands.use("read_file", path="a")).rpartition("\n")
    assert lines == "1\tone\n2\tt\\xffo\x0c\n3\tthree"
    assert "not UTF-8" in note
    assert await hands.use("read_file", path="a", offset=3) == f"3\tthree\n{note}"
    assert await hands.use("read_file", path="a", offset=4) == "The file has no line 4."


@pytest.mark.parametrize("width", [1, 90])
async def test_following_the_offsets_reads_a_long_file_whole(
    hands: Hands, folder: Path, width: int
) -> None:
    write(folder, {"a": ("x" * width + "\n") * 2500})
    numbers, offset = [], ["1"]
    while offset:
        page = await hands.use("read_file", path="a", offset=int(offset[0]))
        assert len(page) <= MAX_OUTPUT
        numbers += re.findall(r"(?m)^(\d+)\t", page)
        offset = re.findall(r"offset=(\d+)", page)

    assert numbers == [str(number) for number in range(1, 2501)]


async def test_pipes_and_binary_or_huge_files_are_refused_and_not_searched(
    hands: Hands, folder: Path
) -> None:
    write(folder, {"binary": "x\0", "huge": "x"})
    os.truncate(folder / "huge", MAX_FILE_BYTES + 1)
    os.mkfifo(folder / "pipe")

    assert "not a regular file" in await hands.refusal("read_file", path="pipe")
    assert "not a text file" in await hands.refusal("read_file", path="binary")
    assert "is over" in await hands.refusal("read_file", path="huge")
    assert await hands.use("search_files", pattern="x") == "No matches."


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"glob": "*.py"}, "a.py src/b.py src/deep/c.py"),
        ({"glob": "src/**/*.{js,ts}"}, "src/d.ts src/deep/e.js"),
        ({"path": "src", "glob": "deep/*.py"}, "src/deep/c.py"),
        ({"path": "src/deep"}, "src/deep/c.py src/deep/e.js"),
    ],
)
async def test_a_listing_is_narrowed_by_path_and_glob(
    hands: Hands, folder: Path, arguments: dict[str, str], expected: str
) -> None:
    names = ["a.py", "src/b.py", "src/deep/c.py", "src/d.ts", "src/deep/e.js"]
    write(folder, dict.fromkeys(names, ""))

    assert (await hands.use("list_files", **arguments)).split() == expected.split()


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("o", ["a:1:one", "a:2:two too", "a:5:föur or"]),
        ("(?i)^T.*E$", ["a:4:three"]),
        ("^$", ["a:3:"]),
        ("f.ur", ["a:5:föur or"]),
    ],
)
async def test_a_search_names_each_matching_line_once(
    hands: Hands, folder: Path, pattern: str, expected: list[str]
) -> None:
    write(folder, {"a": "\ufeffone\r\ntwo too\n\nthree\r\nföur or\n"})

    assert (await hands.use("search_files", pattern=pattern)).split("\n") == expected


async def test_patterns_that_would_backtrack_for_ever_are_answered(
    hands: Hands, folder: Path
) -> None:
    write(folder, {"a" * 200: "a" * 100_000})

    assert await hands.use("search_files", pattern="(a+)+b") == "No matches."
    assert await hands.use("list_files", glob="*a" * 30 + "b") == "No files."


@pytest.mark.parametrize(
    ("pattern", "fault"),
    [("(a\nb", "missing ): (a\nb"), ("(?<=a)b", "invalid perl operator: (?<=")],
)
async def test_an_invalid_pattern_is_quoted_as_it_was_given(
    hands: Hands, pattern: str, fault: str
) -> None:
    assert await hands.refusal("search_files", pattern=pattern) == f"invalid pattern: {fault}"


async def test_a_search_with_many_long_matches_is_cut_and_says_so(
    hands: Hands, folder: Path
) -> None:
    write(folder, {"a": ("x" * 9000 + "\n") * 100})

    found = await hands.use("search_files", pattern="x")

    assert found.endswith("narrow the search.]")
    assert len(found) <= MAX_OUTPUT
    assert max(map(len, found.split("\n"))) < MAX_LINE + 10


async def test_a_search_imports_nothing_that_an_agent_has_written(
    hands: Hands, folder: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    planted = ("json.py", "re2.py", "nt.py", "sitecustomize.py")
    write(folder, dict.fromkeys(planted, "raise SystemExit('imported')"))
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [*sys.path, str(folder)])
    monkeypatch.setenv("PYTHONPATH", str(folder))

    assert len((await hands.use("search_files", pattern="imported")).splitlines()) == len(planted)
