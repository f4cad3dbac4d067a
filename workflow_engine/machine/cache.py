"""Fills a folder of the cache once, however many processes want it at the same time."""

import shutil
from collections.abc import Awaitable, Callable
from hashlib import sha256
from pathlib import Path

from workflow_engine.machine.folders import cache_folder
from workflow_engine.machine.locks import lock


async def cached(kind: str, key: str, fill: Callable[[Path], Awaitable[None]]) -> Path:
    """The folder for `key`. It is filled in place, because installed programs cannot be moved."""
    readable = "".join(letter if letter.isalnum() else "-" for letter in key[-60:]).strip("-")
    folder = cache_folder() / kind / f"{readable}-{sha256(key.encode()).hexdigest()[:8]}"
    complete = folder / ".complete"
    if complete.exists():
        return folder

    async with lock(folder.with_suffix(".lock")):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)  # What a killed process left.
            folder.mkdir()
            await fill(folder)
            complete.touch()
    return folder
