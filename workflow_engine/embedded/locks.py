"""File locks as signs of life: the kernel drops one when its last holder dies, even by kill -9."""

import fcntl
from pathlib import Path
from typing import BinaryIO


def try_lock(path: Path, *, shared: bool = False) -> BinaryIO | None:
    """Closing the file releases the lock, unless a child process has inherited it."""
    file = path.open("ab")
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def is_free(path: Path, *, shared: bool = False) -> bool:
    if lock := try_lock(path, shared=shared):
        lock.close()
    return lock is not None
