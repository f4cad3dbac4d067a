"""Tells which git-ignored files agents may use, and which files they may never change.

Names are relative to the workspace.
"""

import ctypes
import os
import re
import struct
import sys
from itertools import pairwise
from pathlib import Path

from workflow_engine.machine.config import FILE_NAME
from workflow_engine.machine.sandbox.agent_folders import AGENT_FOLDERS, is_configuration

_DEPENDENCY = re.compile(
    r"(^|/)(node_modules|bower_components|vendor|Pods|site-packages|\.?venv(/lib(64)?|$))($|/)",
    re.IGNORECASE,
)
# Settings can hold keys, and a worktree has ignored files of its own.
_PRIVATE_ENTRY = re.compile(r"settings.*|mcp\.json|launch\.json|worktrees")
_SETTINGS = (FILE_NAME, ".mcp.json", ".codex")

_LIBC = ctypes.CDLL(None)
_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX = struct.Struct("=I76xqI164x")  # The mask, and the birth time's seconds and nanoseconds.


def is_dependency(name: str) -> bool:
    return bool(_DEPENDENCY.search(name))


def is_agent_file(name: str) -> bool:
    """Returns whether this is in .claude, .agents or .wfe, and is safe to read if ignored."""
    folder, entry, *_ = f"{name}/".casefold().split("/")
    return folder in AGENT_FOLDERS and not _PRIVATE_ENTRY.fullmatch(entry)


def is_agent_configuration(name: str) -> bool:
    """Returns whether the engine or a coding agent would obey this file, at any depth."""
    parts = name.casefold().split("/")
    return any(part in _SETTINGS for part in parts) or any(
        folder in AGENT_FOLDERS and is_configuration(entry) for folder, entry in pairwise(parts)
    )


def creation_time(path: Path) -> float:
    """Returns when a file was created, or 0 where the file system does not record that."""
    if sys.platform != "linux":
        return getattr(path.stat(), "st_birthtime", 0)
    # The time of the last change would not do: a user's database changes during a run.
    statx, found = getattr(_LIBC, "statx", None), ctypes.create_string_buffer(_STATX.size)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, found):
        return 0
    mask, seconds, nanoseconds = _STATX.unpack(found.raw)
    return float(seconds + nanoseconds / 1e9) if mask & _STATX_BTIME else 0
