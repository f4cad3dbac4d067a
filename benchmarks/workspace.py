"""What a git workspace costs a call: `python -m benchmarks.workspace [FILES]`.

The remote is a local folder, so a real one adds its round trips to each fetch and push. Bundles are
kept in memory, so Redis adds one round trip for each.
"""

import asyncio
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from workflow_engine.core.calls import Call
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import FolderWorkspace, Landed
from workflow_engine.workspace import Edit, RunWorkspace, fingerprint, resolve_workspace

ROUNDS = 20
CALL = Call(seq=1, prompt="Edit", label="Edit")

samples: dict[str, list[float]] = defaultdict(list)
file_numbers = count()


class BundlesInMemory:
    def __init__(self) -> None:
        self._bundles: dict[str, bytes] = {}

    async def save(self, commit: str, bundle: bytes, ref: str | None = None) -> None:
        self._bundles[commit] = bundle

    async def load(self, commit: str) -> bytes | None:
        return self._bundles.get(commit)

    async def unpushed_refs(self, pushed: Collection[str] = ()) -> dict[str, str]:
        return {}


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    samples[name].append(1000 * (time.perf_counter() - start))


def file_name(number: int) -> str:
    return f"package{number % 200}/module{number}.py"


def create_remote(folder: Path, files: int) -> None:
    stream = ["commit refs/heads/main\ncommitter A <a@example.com> 0 +0000\ndata 0\n"]
    for number in range(files):
        text = f"VALUE = {number}\n" * 100
        stream.append(f"M 644 inline {file_name(number)}\ndata {len(text)}\n{text}\n")
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder], check=True)
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=folder, input="".join(stream).encode(), check=True
    )


async def edit(worker: RunWorkspace, head: str | None) -> Edit:
    async with worker.open(CALL, head, writes=True) as work_dir:
        assert work_dir.folder
        name = file_name(next(file_numbers))
        (work_dir.folder / name).write_text("EDITED = True\n")
        with timed("  of each writing call, a checkpoint of one file"):
            await work_dir.checkpoint([name])
        made = await work_dir.commit()
    assert made
    return made


async def land(worker: RunWorkspace, made: Edit, head: str | None) -> str:
    landed = await worker.land(made, head)
    assert isinstance(landed, Landed)
    return landed.commit


async def read(worker: RunWorkspace, head: str) -> Path:
    async with worker.open(CALL, head, writes=False) as work_dir:
        assert work_dir.folder
        return work_dir.folder


async def measure(scratch: Path) -> None:
    with timed("choose a git workspace, with the push check"):
        workspace = await resolve_workspace(
            "remote.git", cwd=scratch, fleet=True, branch=None, writes=True
        )
    bundles = BundlesInMemory()
    here, there = (
        RunWorkspace(workspace, "run", Settings(home=scratch / name), bundles) for name in "ab"
    )
    with timed("first call on a machine: fetch, check out, land"):
        head = await land(here, await edit(here, None), None)
    for _ in range(ROUNDS):
        with timed("writing call"):
            head = await land(here, await edit(here, head), head)
        moved = await land(there, await edit(there, head), head)
        with timed("writing call, merged with another machine's"):
            made = await edit(here, head)
            with timed("  of which the landing"):
                head = await land(here, made, moved)
        with timed("read-only call, the first at a new head"):
            await read(here, head)
        with timed("read-only call"):
            folder = await read(here, head)
    for number in range(5):
        with timed("a new run's first edit, without landing"):
            await edit(RunWorkspace(workspace, f"run{number}", Settings(home=scratch / "a")), head)
    with timed("publish"):
        await here.publish(head, completed=True)
    for _ in range(5):
        with timed("choose a folder workspace"):
            await resolve_workspace(None, cwd=folder, fleet=False, branch=None, writes=True)
        with timed("fingerprint a folder"):
            await fingerprint(FolderWorkspace(path=str(folder)))


def main() -> None:
    files = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with TemporaryDirectory() as scratch:
        create_remote(Path(scratch, "remote.git"), files)
        asyncio.run(measure(Path(scratch)))
    print(f"{f'{files:,} files':50}{'median ms':>10}{'worst ms':>10}{'samples':>9}")
    for name, times in samples.items():
        print(f"{name:50}{median(times):10.1f}{max(times):10.1f}{len(times):9}")


if __name__ == "__main__":
    main()
