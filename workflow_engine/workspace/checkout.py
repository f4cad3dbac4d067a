"""One reusable checkout.

    <n>.lock      held by whoever uses it; its time is the last use
    <n>/tree/     the files, with a `.git` that is made anew for each call
    <n>/index     the engine's own index
    <n>/exclude   what `setup` left that git does not ignore
    <n>/set-up    which `setup` last succeeded here, and for which base
    <n>/pristine  the commit or tree that it holds, while nobody may change it

The engine never reads `tree/.git`, so whatever an agent does there has no effect.
"""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from workflow_engine.core.settings import Settings
from workflow_engine.machine.processes import run_process
from workflow_engine.machine.secrets import command_environment
from workflow_engine.workspace.git import AUTHOR_EMAIL, AUTHOR_NAME, Git, GitError
from workflow_engine.workspace.mirror import Mirror
from workflow_engine.workspace.removal import remove_folder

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
        self._pristine = self._home / "pristine"
        self._git = Git.sealed(
            self.tree,
            f"core.excludesFile={self._exclude}",
            GIT_DIR=str(mirror.folder),
            GIT_WORK_TREE=str(self.tree),
            GIT_INDEX_FILE=str(self._index),
        )

    def is_pristine_at(self, commit: str) -> bool:
        return _note(self._pristine) == commit

    def subfolder(self, path: str) -> Path:
        folder = self.tree / path
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    async def make_pristine(self, commit: str) -> None:
        await self.reset(commit, trust_index=self._pristine.exists())
        self._pristine.write_text(commit)

    async def reset(self, commit: str, *, trust_index: bool = False) -> None:
        """Leaves the files of `commit`, ignored files and the work of `setup`, and nothing else.

        `trust_index` saves looking at every file for changes.
        """
        self._pristine.unlink(missing_ok=True)
        try:
            await self._reset(commit, trust_index=trust_index)
        except (GitError, OSError):
            await self.remove()  # Its last user broke it.
            await self._reset(commit)

    async def set_up(self, settings: Settings, base: str, commit: str) -> None:
        """Runs `setup`, unless it has already run here for a run with the same base."""
        wanted = f"{base} {settings.setup}" if settings.setup else None
        if _note(self._set_up) == wanted:
            return
        self._set_up.unlink(missing_ok=True)
        self._exclude.unlink(missing_ok=True)
        if settings.setup:
            await _run_setup(settings.setup, self.tree, settings)
            made = await self._untracked("--directory", "--no-empty-directory")
            self._exclude.write_bytes(os.fsencode("".join(map(_exact_pattern, made))))
        await self._reset(commit)
        if wanted:
            self._set_up.write_text(wanted)

    async def snapshot(self) -> str:
        """Stores the files as they are now, and returns their tree."""
        # Git would store a repository that an agent made as a link to a commit that nobody has.
        while nested := [path for path in await self._untracked("--killed") if path.endswith("/")]:
            for path in set(nested):
                _delete(self.tree / path / ".git")
        async with self._overlooking(await self._git.submodules()):
            await self._git.run("add", "--all")
        tree = await self._git.text("write-tree")
        self._pristine.write_text(tree)
        return tree

    async def remove(self) -> None:
        # These go first, as they would vouch for a half-deleted checkout.
        self._pristine.unlink(missing_ok=True)
        self._set_up.unlink(missing_ok=True)
        if self._home.exists():
            await remove_folder(self._home)

    async def _reset(self, commit: str, *, trust_index: bool = False) -> None:
        _make_folder(self.tree)
        self._index.with_suffix(".lock").unlink(missing_ok=True)  # from a killed git
        await self._git.run("read-tree", "-m" if trust_index else "--reset", "-u", commit)
        while ".gitignore" in await self._git.text("clean", "-ffd"):
            pass  # A stray .gitignore was hiding other leftovers.
        self._renew_dot_git(commit)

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
    """A line of a .gitignore for this one path."""
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?") + "\n"


def _note(path: Path) -> str | None:
    try:
        return path.read_text()
    except FileNotFoundError:
        return None


def _make_folder(path: Path) -> None:
    """Never follows a link that was left in its place."""
    if path.is_symlink() or path.is_file():
        path.unlink()
    path.mkdir(parents=True, exist_ok=True)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
