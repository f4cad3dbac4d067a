"""File locks, which hold between tasks and between processes.

They are also signs of life: the kernel drops one when its last holder dies, even by kill -9.
"""

import asyncio
import fcntl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

_POLL_SECONDS = 0.01


def try_lock(path: Path, *, shared: bool = False) -> BinaryIO | None:
    """Returns the locked file, or None if it is taken.

    Closing every copy of it releases the lock.
    """
    file = path.open("ab")
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def new_lock(path: Path) -> BinaryIO:
    """Creates a file that is locked before it has its name, so that nobody can find it free."""
    draft = path.with_suffix(".new")
    file = try_lock(draft)
    assert file, "the name is unique"
    draft.rename(path)
    return file


def is_free(path: Path, *, shared: bool = False) -> bool:
    if file := try_lock(path, shared=shared):
        file.close()
    return file is not None


@contextmanager
def lock_if_free(path: Path, *, shared: bool = False) -> Iterator[bool]:
    """Takes the lock if it is free, and yields whether it did."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with try_lock(path, shared=shared) or nullcontext() as file:
        yield file is not None


@asynccontextmanager
async def lock(path: Path, *, shared: bool = False) -> AsyncIterator[None]:
    # Polls, because a thread that blocked on the lock could not be cancelled.
    while True:
        with lock_if_free(path, shared=shared) as held:
            if held:
                yield
                return
        await asyncio.sleep(_POLL_SECONDS)
