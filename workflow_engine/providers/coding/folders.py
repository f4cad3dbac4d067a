"""Where the coding agents' programs run, and keep their settings and conversations."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from workflow_engine.core.runs import new_id
from workflow_engine.machine.folders import cache_folder
from workflow_engine.machine.locks import is_free, new_lock


def empty_folder() -> Path:
    return _folder("empty")


@asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    """Yields a private folder. If this process is killed, the machine's next call deletes it."""
    calls = _folder("calls")
    await asyncio.to_thread(_delete_orphans, calls)
    folder = calls / new_id()
    with new_lock(folder.with_suffix(".lock")):
        try:
            folder.mkdir(mode=0o700)
            yield folder
        finally:
            await asyncio.to_thread(_delete, folder)


def _delete_orphans(calls: Path) -> None:
    for lock in filter(is_free, calls.glob("*.lock")):
        _delete(lock.with_suffix(""))


def _delete(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lock").unlink(missing_ok=True)


def _folder(name: str) -> Path:
    # Not among the system's temporary files, where Codex will not keep its helper programs.
    folder = cache_folder() / "coding" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
