"""Finds edits inside a checkout's submodules, which no commit of the checkout can hold.

Git is never run in a submodule's own repository, whose settings a command may have written.
"""

import asyncio
import os
from dataclasses import replace

from workflow_engine.machine.git import Git, GitError
from workflow_engine.workspace.file_states import FileStates, is_real_folder, states_under

_MAX_PATHS_NAMED = 5


class SubmoduleEditError(GitError):
    def __init__(self, submodule: str, paths: list[str]) -> None:
        named = ", ".join(map(repr, paths[:_MAX_PATHS_NAMED]))
        if len(paths) > _MAX_PATHS_NAMED:
            named += f" and {len(paths) - _MAX_PATHS_NAMED} more"
        super().__init__(
            f"the call changed {named}, but {submodule!r} is a git submodule, whose files cannot "
            "be committed here, so none of the call's edits were kept. To edit it, use its own "
            "repository as the workspace; to fill it, use the worker's `setup`"
        )


async def check_unedited(git: Git, submodules: list[str], recorded: FileStates) -> None:
    """Raises `SubmoduleEditError` if a file that is not git-ignored differs from its record."""
    for submodule in submodules:
        if not is_real_folder(git.folder, submodule):
            raise SubmoduleEditError(submodule, [submodule])
        now = await asyncio.to_thread(states_under, git.folder, submodule)
        before = files_inside([submodule], recorded)
        changed = {path for path, _ in files_inside([submodule], now).items() ^ before.items()}
        if changed and (edited := changed - await _ignored(git, submodule, changed)):
            raise SubmoduleEditError(submodule, sorted(edited))


def files_inside(submodules: list[str], states: FileStates) -> FileStates:
    """Returns the states of the submodules' files, without folders and git's own files."""
    prefixes = tuple(f"{submodule}/" for submodule in submodules)
    return {
        path: state
        for path, state in states.items()
        if path.startswith(prefixes) and "/.git/" not in f"{path}/" and "folder" not in state
    }


async def _ignored(git: Git, submodule: str, paths: set[str]) -> set[str]:
    ignored = await _check_ignore(git, {submodule, *paths})
    if submodule not in ignored:
        return ignored
    # A submodule in an ignored folder is tracked all the same, so only its own rules count.
    folder = git.folder / submodule
    inside = replace(git, folder=folder, env={**git.env, "GIT_WORK_TREE": str(folder)}, config=())
    ignored = await _check_ignore(inside, {path.removeprefix(f"{submodule}/") for path in paths})
    return {f"{submodule}/{path}" for path in ignored}


async def _check_ignore(git: Git, paths: set[str]) -> set[str]:
    # Git exits with 128 at a path beyond a link, which then counts as an edit.
    stdin = os.fsencode("".join(f"./{path}\0" for path in paths))
    found = await git.run(
        "check-ignore", "--no-index", "--stdin", "-z", stdin=stdin, accept=(0, 1, 128)
    )
    return {path.removeprefix("./") for path in os.fsdecode(found.stdout).split("\0")}
