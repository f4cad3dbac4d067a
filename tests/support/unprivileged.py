"""Runs a program as a user who is not root: `unprivileged.py PATH... -- PROGRAM [ARGUMENT...]`.

Root's Python and temporary files may lie in folders that only root can enter. So in a mount
namespace of its own, this covers each such folder with an open one that holds only the PATHs.
"""

import ctypes
import os
import stat
import sys
from pathlib import Path

UID = 54321
_CLONE_NEWNS, _MS_BIND, _MS_REC, _MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _mount(source, target, kind=None, flags=0, options=None):
    _check(_libc.mount(os.fsencode(source), bytes(target), kind, ctypes.c_ulong(flags), options))


def _closed_parent(path):
    closed = (p for p in reversed(path.parents) if not p.stat().st_mode & stat.S_IXOTH)
    return next(closed, None)


def _make_reachable(paths):
    _check(_libc.unshare(_CLONE_NEWNS))
    _mount("none", Path("/"), flags=_MS_REC | _MS_PRIVATE)
    closed = {path: parent for path in sorted(paths) if (parent := _closed_parent(path))}
    handles = {path: os.open(path, os.O_PATH) for path in closed}
    for parent in set(closed.values()):
        _mount("tmpfs", parent, b"tmpfs", options=b"mode=755")
    os.umask(0o022)
    for path, handle in handles.items():
        path.mkdir(parents=True, exist_ok=True)
        _mount(f"/proc/self/fd/{handle}", path, flags=_MS_BIND | _MS_REC)


if __name__ == "__main__":
    split = sys.argv.index("--")
    if os.getuid() == 0:
        paths = list(map(Path, sys.argv[1:split]))
        _make_reachable({each for path in paths for each in (path.absolute(), path.resolve())})
        os.chdir(Path.cwd())
        os.setgroups([])
        os.setgid(UID)
        os.setuid(UID)
    os.execv(sys.argv[split + 1], sys.argv[split + 1 :])
