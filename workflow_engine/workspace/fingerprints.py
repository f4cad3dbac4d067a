"""Tells whether a folder has changed, from its files' names, sizes, modes and times."""

import asyncio
import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR

from workflow_engine.core.workspaces import FolderWorkspace
from workflow_engine.machine.git import Git, GitError
from workflow_engine.workspace.file_states import is_real_folder


async def fingerprint(workspace: FolderWorkspace, ignoring: Collection[Path] = ()) -> str:
    """Returns a hash of the folder, without what git ignores or is under the paths `ignoring`."""
    skipped = tuple(f"{path}/" for path in ignoring)
    files = await files_in(workspace.path)
    return await asyncio.to_thread(_digest, [f for f in files if not f"{f}/".startswith(skipped)])


async def files_in(folder: str) -> list[str]:
    """Returns the full paths of the files that git does not ignore, deleted ones included."""
    git = Git.offline(Path(folder))
    listed: list[str] = []
    with suppress(GitError):
        listed = await git.paths("ls-files", "--cached", "--others", "--exclude-standard")
    if not listed or listed == ["./"]:  # In no repository, or ignored, or an empty submodule.
        return await asyncio.to_thread(list, _walk(folder))
    files = await asyncio.to_thread(_not_beyond_links, folder, listed)
    nested = [name.removesuffix("/") for name in listed if name.endswith("/")]
    if ".gitmodules" in listed:
        nested += await git.submodules()
    for name in nested:
        if name != "." and is_real_folder(Path(folder), name):
            files += await files_in(f"{folder}/{name}")
    return files


def _not_beyond_links(folder: str, names: list[str]) -> list[str]:
    """Git still lists the tracked files of a folder that has been replaced with a link."""
    parents = {name: name.rpartition("/")[0] for name in names if not name.endswith("/")}
    real = {parent for parent in set(parents.values()) if is_real_folder(Path(folder), parent)}
    return [f"{folder}/{name}" for name, parent in parents.items() if parent in real]


def _walk(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        yield from (f"{parent}/{name}" for name in files)


def _digest(files: list[str]) -> str:
    digest = hashlib.sha256()
    for file in sorted(set(files)):
        with suppress(OSError):  # Git still lists a tracked file that was deleted.
            found = os.lstat(file)
            if not S_ISDIR(found.st_mode):
                state = f"{file}\0{found.st_mode} {found.st_size} {found.st_mtime_ns}\0"
                digest.update(os.fsencode(state))
    return digest.hexdigest()
