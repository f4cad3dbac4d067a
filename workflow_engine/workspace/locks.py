"""File locks. They hold between tasks and between processes, and end when their holder dies."""

import asyncio
import fcntl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

_POLL_SECONDS = 0.01


@contextmanager
def lock_if_free(path: Path, *, shared: bool = False) -> Iterator[bool]:
    """Says whether it got the lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            held = False
        else:
            held = True
        yield held


@asynccontextmanager
async def lock(path: Path, *, shared: bool = False) -> AsyncIterator[None]:
    # Polls, because a thread that blocked on the lock could not be cancelled.
    while True:
        with lock_if_free(path, shared=shared) as held:
            if held:
                yield
                return
        await asyncio.sleep(_POLL_SECONDS)
