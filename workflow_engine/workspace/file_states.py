"""Records the state of files that git does not track, to tell later whether they have changed.

Nothing here follows a symbolic link.
"""

import json
import os
import shutil
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR, S_ISLNK, S_ISREG
from tempfile import mkstemp

FileStates = dict[str, str]
"""The state of each file, link and folder, by its path from the top of the checkout."""


@dataclass
class Comparison:
    added: list[str] = field(default_factory=list)
    """A new folder is listed without its contents."""
    is_intact: bool = True
    """Whether every recorded file is still as it was."""


def is_real_folder(top: Path, path: str) -> bool:
    """Returns whether `path` is a folder that is reached from `top` through no link."""
    for name in path.split("/") if path else ():
        top /= name
        try:
            if name in ("", "..") or not S_ISDIR(top.lstat().st_mode):
                return False
        except OSError:
            return False
    return True


def is_file_or_link(top: Path, name: str) -> bool:
    try:
        mode = (top / name).lstat().st_mode
    except OSError:
        return False
    return (S_ISREG(mode) or S_ISLNK(mode)) and is_real_folder(top, name.rpartition("/")[0])


def with_parents(paths: list[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return found


def states_under(tree: Path, folder: str) -> FileStates:
    return {path: _state(entry.path) for path, entry in _walk(tree, folder)}


def record_untracked(tree: Path, tracked: Container[str]) -> FileStates:
    """Returns the states of the untracked files, after replacing hard links with copies."""
    entries = [(path, entry) for path, entry in _walk(tree, "") if path not in tracked]
    for _, entry in entries:
        _copy_if_hard_linked(Path(entry.path))
    return {path: _state(entry.path) for path, entry in entries}


def compare_untracked(tree: Path, tracked: set[str], recorded: FileStates) -> Comparison:
    comparison, unchanged = Comparison(), 0
    for path, entry in _walk(tree, "", only_into=tracked | recorded.keys()):
        if path in recorded:
            unchanged += recorded[path] == _state(entry.path)
        elif path not in tracked:
            comparison.added.append(path)
    comparison.is_intact = unchanged == len(recorded)
    return comparison


def save_states(file: Path, states: FileStates) -> None:
    file.write_text(json.dumps(states))


def load_states(file: Path) -> FileStates:
    states: FileStates = json.loads(file.read_text()) if file.exists() else {}
    return states


def _walk(
    tree: Path, start: str, only_into: Container[str] | None = None
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    folders = [start]
    while folders:
        folder = folders.pop()
        with os.scandir(tree / folder) as entries:
            for entry in entries:
                path = f"{folder}/{entry.name}" if folder else entry.name
                if folder == ".git" and entry.name != "modules":
                    continue  # The rest is made anew for each call.
                if path != ".git":
                    yield path, entry
                is_wanted = only_into is None or path in only_into or path == ".git"
                if is_wanted and entry.is_dir(follow_symlinks=False):
                    folders.append(path)


def _state(path: str) -> str:
    found = os.lstat(path)
    if S_ISDIR(found.st_mode):
        return f"folder {found.st_mode}"
    # A command can set the modification time back, but not the change time.
    return f"{found.st_mode} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def _copy_if_hard_linked(file: Path) -> None:
    """uv and pnpm link files from their caches, which an edit would then change for every run."""
    found = file.lstat()
    if S_ISREG(found.st_mode) and found.st_nlink > 1 and os.access(file.parent, os.W_OK):
        descriptor, copy = mkstemp(dir=file.parent)
        os.close(descriptor)
        shutil.copy2(file, copy)
        Path(copy).replace(file)
