"""Where the engine keeps things on this machine, and how it fills its cache."""

import shutil
from collections.abc import Awaitable, Callable
from hashlib import sha256
from pathlib import Path

import platformdirs

from workflow_engine.core.settings import Settings
from workflow_engine.machine.locks import lock

_NAME = "wfe"


def data_folder(settings: Settings) -> Path:
    """Returns the folder of the embedded Redis's files, and of a worker's checkouts."""
    return (settings.home or platformdirs.user_data_path(_NAME)).expanduser().resolve()


def cache_folder() -> Path:
    """Returns the folder of downloaded programs and models, which can be fetched again."""
    return platformdirs.user_cache_path(_NAME)


def config_folder() -> Path:
    return platformdirs.user_config_path(_NAME)


async def cached(kind: str, key: str, fill: Callable[[Path], Awaitable[None]]) -> Path:
    """Returns the cache's folder for `key`, which one process fills, once.

    It is filled in place, because installed programs cannot be moved.
    """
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
