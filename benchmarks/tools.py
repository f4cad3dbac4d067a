"""What agents' tools cost in a small repository and a large one: `python -m benchmarks.tools`.

The worker's own processor time is what bounds the calls that one worker can serve at once.
"""

import asyncio
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.contenders.report import markdown_table
from benchmarks.workspace import create_remote, file_name
from tests.support.repositories import git
from tests.tools.hands import Hands

SIZES, REPEATS = (1000, 10_000, 100_000), 5
FILE = file_name(7)
USES = {
    "`read_file`": ("read_file", {"path": FILE}),
    "`edit_file`": (
        "edit_file",
        {"path": FILE, "old_text": "VALUE", "new_text": "_VALUE", "replace_all": True},
    ),
    "`list_files`": ("list_files", {}),
    "`list_files`, with a glob": ("list_files", {"glob": "**/module7.py"}),
    "`search_files`, one file": ("search_files", {"pattern": "= 7$", "path": FILE}),
    "`search_files`, every file": ("search_files", {"pattern": "= 7$"}),
    "`git_diff`": ("git_diff", {}),
    "`run_command`, in the sandbox": ("run_command", {"command": "true"}),
}


async def milliseconds_of(hands, tool, arguments):
    """Returns the time on the clock, and this process's share of the processor."""
    began, used = time.perf_counter(), time.process_time()
    await hands.use(tool, **arguments)
    return 1000 * (time.perf_counter() - began), 1000 * (time.process_time() - used)


async def measure(folder, files):
    create_remote(folder / "remote.git", files)
    git(folder, "clone", "--branch=main", "remote.git", "clone")
    hands, cells = await Hands.of(folder=folder / "clone"), []
    for use in USES.values():
        samples = [await milliseconds_of(hands, *use) for _ in range(REPEATS)]
        clock, own = map(median, zip(*samples, strict=True))
        cells.append(f"{clock:,.0f} ({own:,.0f})")
    return cells


def main():
    columns = []
    for files in SIZES:
        with TemporaryDirectory() as folder:
            columns.append(asyncio.run(measure(Path(folder), files)))
    head = ["In ms", *(f"{files:,} files" for files in SIZES)]
    print(markdown_table(head, zip(USES, *columns, strict=True)))


if __name__ == "__main__":
    main()
