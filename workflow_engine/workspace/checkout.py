"""One reusable checkout.

    <n>.lock              held by whoever uses it; its time is the last use
    <n>/tree/             the files, with a `.git` that is made anew for each call
    <n>/index             the engine's own index
    <n>/checkpoints/      the index and objects of the present call's checkpoints
    <n>/exclude           what `setup` left that git does not ignore
    <n>/set-up            which `setup` last succeeded here, and for which base
    <n>/setup-files       the state of every file that it left
    <n>/submodule-files   the same, for those inside submodules
    <n>/written-by        the run whose files may be in the tree: empty for none, absent if unknown
    <n>/pristine          the commit or tree that it holds, while nobody may change it

A command may write anything under `tree/`. So the engine's git takes its settings from the mirror,
never from `tree/.git` or a nested repository, and no link in the tree is followed.
"""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from workflow_engine.core.settings import Settings
from workflow_engine.machine.files import remove_folder
from workflow_engine.machine.git import AUTHOR_EMAIL, AUTHOR_NAME, Git, GitError
from workflow_engine.machine.processes import run_process
from workflow_engine.machine.secrets import command_environment
from workflow_engine.workspace.checkpoints import Checkpoints
from workflow_engine.workspace.file_states import (
    compare_untracked,
    load_states,
    record_untracked,
    save_states,
    with_parents,
)
from workflow_engine.workspace.mirror import Mirror
from workflow_engine.workspace.submodules import SubmoduleEditError, check_unedited, files_inside

_NO_RUN = ""
# Git waits for ever on a named pipe in place of a file that it reads, such as a .gitignore.
_MAX_GIT_SECONDS = 300
_SUBMODULE_MODE = (0o160000).to_bytes(4)  # as git's index spells it

_AGENT_CONFIG = f"""\
[core]
bare = false
autocrlf = false
hooksPath = .git/hooks
[user]
name = {AUTHOR_NAME}
email = {AUTHOR_EMAIL}
[commit]
gpgSign = false
"""


class Checkout:
    def __init__(self, mirror: Mirror, number: int) -> None:
        self.number = number
        self._mirror = mirror
        self._home = mirror.home / "checkouts" / str(number)
        self.lock = self._home.with_suffix(".lock")
        self.tree = self._home / "tree"
        self._index = self._home / "index"
        self._exclude = self._home / "exclude"
        self._set_up = self._home / "set-up"
        self._setup_files = self._home / "setup-files"
        self._submodule_files = self._home / "submodule-files"
        self._written_by = self._home / "written-by"
        self._pristine = self._home / "pristine"
        self._git = Git.sealed(
            self.tree,
            f"core.excludesFile={self._exclude}",
            GIT_DIR=str(mirror.folder),
            GIT_WORK_TREE=str(self.tree),
            GIT_INDEX_FILE=str(self._index),
        )

    def is_readable_at(self, commit: str, run_id: str) -> bool:
        """Returns whether it holds `commit`, and nothing that another run left."""
        return _note(self._pristine) == commit and _note(self._written_by) in (_NO_RUN, run_id)

    def was_written_by(self, run_id: str) -> bool:
        return _note(self._written_by) == run_id

    def subfolder(self, path: str) -> Path:
        folder = self.tree
        for name in Path(path).parts:
            folder /= name
            if folder.is_symlink():
                raise GitError(f"{path} is a symbolic link in the run's commit; commit the folder")
            folder.mkdir(exist_ok=True)
        return folder

    async def prepare_for_reading(self, commit: str, run_id: str) -> None:
        keep_ignored = _note(self._written_by) in (_NO_RUN, run_id)
        await self._restore(commit, keep_ignored, trust_index=self._pristine.exists())
        self._pristine.write_text(commit)

    async def prepare_for_writing(
        self, commit: str, run_id: str, base: str, settings: Settings
    ) -> None:
        """Leaves the files of `commit`, the output of `setup` and this run's ignored files."""
        wanted = f"{base}\n{settings.setup}" if settings.setup else None
        if _note(self._set_up) == wanted:
            await self._restore(commit, keep_ignored=self.was_written_by(run_id))
        if _note(self._set_up) != wanted:  # Restoring may have had to discard the output.
            if wanted and settings.setup:
                await self._run_setup_on(base, settings.setup, settings)
                await self._reset(commit)
                self._set_up.write_text(wanted)
            else:
                await self._start_empty(commit)
        self._written_by.write_text(run_id)

    def checkpoints(self, commit: str) -> Checkpoints:
        """Starts a series of checkpoints from `commit`, which it was just prepared for."""
        return Checkpoints(self._git, self._home / "checkpoints", commit)

    async def snapshot(self) -> str:
        """Stores the files as they are now, and returns their tree."""
        if self.tree.is_symlink():
            raise GitError("the call replaced its checkout with a symbolic link")
        try:
            async with asyncio.timeout(_MAX_GIT_SECONDS):
                return await self._snapshot()
        except TimeoutError:
            raise GitError(
                f"git could not read the checkout in {_MAX_GIT_SECONDS} s; leave no named pipe "
                "in it, and add any huge output to .gitignore"
            ) from None

    async def _snapshot(self) -> str:
        submodules = await self._check_submodules()
        # Git would store a repository that an agent made as a link to a commit that nobody has.
        while nested := [path for path in await self._untracked("--killed") if path.endswith("/")]:
            for path in set(nested):
                _delete(self.tree / path / ".git")
        async with self._overlooking(submodules):
            await self._git.run("add", "--all")
        tree = await self._git.text("write-tree")
        self._pristine.write_text(tree)
        return tree

    def reopen(self) -> None:
        """Notes that the files may change again after a snapshot."""
        self._pristine.unlink(missing_ok=True)

    async def put_files(self, tree: str) -> None:
        """Makes the files that git does not ignore those of `tree`, and leaves `.git` alone."""
        self.reopen()
        async with asyncio.timeout(_MAX_GIT_SECONDS):
            await self._reset_files(tree)

    async def move_to(self, commit: str) -> None:
        """Starts again from another commit, with the ignored files as they are."""
        await self.put_files(commit)
        self._renew_dot_git(commit)

    async def remove(self) -> None:
        # These go first, as they would vouch for a half-deleted checkout.
        for note in (self._pristine, self._set_up, self._written_by):
            note.unlink(missing_ok=True)
        if self._home.exists():
            await remove_folder(self._home)

    async def _restore(self, commit: str, keep_ignored: bool, *, trust_index: bool = False) -> None:
        """Resets the files, or starts from an empty folder if they cannot be restored.

        `trust_index` saves looking at every file for changes.
        """
        was_checked = self._pristine.exists()
        self._pristine.unlink(missing_ok=True)
        if self._home.exists():
            with suppress(GitError, OSError):  # Its last user broke it.
                async with asyncio.timeout(_MAX_GIT_SECONDS):
                    await self._reset(commit, trust_index=trust_index)
                if keep_ignored and (was_checked or not await self._has_submodule_edits()):
                    return
                if await self._remove_leftovers():
                    return
        await self._start_empty(commit)
        self._written_by.write_text(_NO_RUN)

    async def _start_empty(self, commit: str) -> None:
        await self.remove()
        self._home.mkdir(parents=True)  # fails if anything could not be deleted
        await self._reset(commit)

    async def _run_setup_on(self, base: str, command: str, settings: Settings) -> None:
        # `setup` has no sandbox, so it must meet nothing that an agent wrote.
        await self._start_empty(base)
        await _run_setup(command, self.tree, settings)
        made = await self._untracked("--directory", "--no-empty-directory")
        self._exclude.write_bytes(os.fsencode("".join(map(_exact_pattern, made))))
        await self._reset(base)
        states = await asyncio.to_thread(record_untracked, self.tree, await self._tracked())
        save_states(self._setup_files, states)
        save_states(self._submodule_files, files_inside(await self._submodules(), states))

    async def _remove_leftovers(self) -> bool:
        """Deletes untracked files that `setup` did not make. Returns False if its own changed."""
        self._written_by.unlink(missing_ok=True)
        if not self._set_up.exists() and (self._exclude.exists() or self._setup_files.exists()):
            return False  # `setup` or a removal was cut short.
        recorded, tracked = load_states(self._setup_files), await self._tracked()
        found = await asyncio.to_thread(compare_untracked, self.tree, tracked, recorded)
        if not found.is_intact:
            return False
        if found.added:
            trash = Path(mkdtemp(dir=self._home))
            for number, path in enumerate(found.added):
                (self.tree / path).rename(trash / str(number))
            await remove_folder(trash)
        self._written_by.write_text(_NO_RUN)
        return True

    async def _tracked(self) -> set[str]:
        return with_parents(await self._git.paths("ls-files"))

    async def _submodules(self) -> list[str]:
        # Most repositories have none, and this saves starting git to learn that.
        return await self._git.submodules() if _SUBMODULE_MODE in self._index.read_bytes() else []

    async def _check_submodules(self) -> list[str]:
        """Returns their paths, or raises `SubmoduleEditError`."""
        if submodules := await self._submodules():
            await check_unedited(self._git, submodules, load_states(self._submodule_files))
        return submodules

    async def _has_submodule_edits(self) -> bool:
        try:
            await self._check_submodules()
        except SubmoduleEditError:
            return True
        return False

    async def _reset(self, commit: str, *, trust_index: bool = False) -> None:
        await self._reset_files(commit, trust_index=trust_index)
        self._renew_dot_git(commit)

    async def _reset_files(self, commit: str, *, trust_index: bool = False) -> None:
        _make_folder(self.tree)
        self._index.with_suffix(".lock").unlink(missing_ok=True)  # from a killed git
        await self._git.run("read-tree", "-m" if trust_index else "--reset", "-u", commit)
        while ".gitignore" in await self._git.text("clean", "-ffd"):
            pass  # A stray .gitignore was hiding other leftovers.

    def _renew_dot_git(self, commit: str) -> None:
        """Gives the agent a repository of its own, which borrows the mirror's objects."""
        dot_git, mirror = self.tree / ".git", self._mirror.folder
        _make_folder(dot_git)
        for entry in dot_git.iterdir():
            if entry.name != "modules":  # the submodules that `setup` cloned
                _delete(entry)
        for folder in ("refs", "info", "objects/info"):
            (dot_git / folder).mkdir(parents=True)
        (dot_git / "HEAD").write_text(f"{commit}\n")
        (dot_git / "config").write_text((mirror / "config").read_text() + _AGENT_CONFIG)
        (dot_git / "objects/info/alternates").write_text(f"{mirror / 'objects'}\n")
        copies = {
            "index": self._index,
            "info/exclude": self._exclude,
            "shallow": mirror / "shallow",
        }
        for name, source in copies.items():
            if source.exists():
                shutil.copy2(source, dot_git / name)

    @asynccontextmanager
    async def _overlooking(self, paths: list[str]) -> AsyncIterator[None]:
        # Git would run `status` in each submodule, with the filters that its settings name.
        # Not `:(exclude)`, which fails for a path in an ignored folder.
        if paths:
            await self._git.run("update-index", "--assume-unchanged", "--", *paths)
        yield
        if paths:
            await self._git.run("update-index", "--no-assume-unchanged", "--", *paths)

    async def _untracked(self, *options: str) -> list[str]:
        return await self._git.paths("ls-files", "--others", "--exclude-standard", *options)


async def _run_setup(command: str, folder: Path, settings: Settings) -> None:
    argv, env = ["sh", "-c", command], command_environment(settings)
    try:
        async with asyncio.timeout(settings.limits.agent_timeout_ms / 1000):
            setup = await run_process(argv, cwd=folder, env=env, max_output_bytes=2000)
    except TimeoutError:
        raise GitError("the worker's `setup` command ran past its agent_timeout_ms") from None
    if setup.exit_code:
        said = (setup.stdout + setup.stderr).decode(errors="replace").strip()
        raise GitError(f"the worker's `setup` command exited with {setup.exit_code}: {said}")


def _exact_pattern(path: str) -> str:
    """Returns a line of a .gitignore that matches only this path."""
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?") + "\n"


def _note(path: Path) -> str | None:
    try:
        return path.read_text()
    except FileNotFoundError:
        return None


def _make_folder(path: Path) -> None:
    """Makes a folder, and replaces any link or file that was left in its place."""
    if path.is_symlink() or path.is_file():
        path.unlink()
    path.mkdir(parents=True, exist_ok=True)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
