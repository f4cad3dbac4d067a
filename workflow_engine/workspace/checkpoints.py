"""Saves a checkout's unfinished edits as patches, and puts them back on any machine.

Checkpoints have an index and objects of their own, which last for one call. So they change nothing
that the agent sees or that the call commits, and need not be flushed to disk.
"""

import asyncio
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from workflow_engine.core.limits import MIB
from workflow_engine.machine.git import Git, GitError
from workflow_engine.workspace.file_states import is_file_or_link, is_real_folder, states_under

_MAX_PATCH_BYTES = 16 * MIB
_MAX_GIT_SECONDS = 60  # Git waits for ever on a named pipe in place of a .gitignore.


class Checkpoints:
    def __init__(self, git: Git, scratch: Path, commit: str) -> None:
        """`git` works on the checkout, whose first patch will start from `commit`."""
        self._checkout_index = Path(git.env["GIT_INDEX_FILE"])
        self._scratch = scratch
        self._last = commit
        self._is_started = False
        env = {
            "GIT_INDEX_FILE": str(scratch / "index"),
            "GIT_OBJECT_DIRECTORY": str(scratch / "objects"),
        }
        self._git = replace(git, env={**git.env, **env}, config=(*git.config, "core.fsync=none"))

    async def save(self, files: Sequence[Path] | None) -> bytes | None:
        """Returns the patch since the last checkpoint. `files` narrows where to look."""
        try:
            async with asyncio.timeout(_MAX_GIT_SECONDS):
                return await self._save(files)
        except TimeoutError:
            raise GitError(f"git could not read the checkout in {_MAX_GIT_SECONDS} s") from None

    async def restore(self, patches: Sequence[bytes]) -> None:
        self._start()
        for patch in patches:
            await self._git.run("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        self._last = await self._git.text("write-tree")
        shutil.copy2(self._checkout_index, self._scratch / "index")
        await self._git.run("read-tree", "--reset", "-u", self._last)

    def stage_in(self, dot_git: Path) -> None:
        """Stages the restored files in a `.git` that no command has touched yet."""
        self._start()
        own_settings = shutil.ignore_patterns("info")
        shutil.copytree(
            self._scratch / "objects", dot_git / "objects", ignore=own_settings, dirs_exist_ok=True
        )
        shutil.copy2(self._scratch / "index", dot_git / "index")

    async def _save(self, files: Sequence[Path] | None) -> bytes | None:
        self._start()
        await self._stage(await self._changed() if files is None else self._names_of(files))
        tree = await self._git.text("write-tree", "--missing-ok")
        # It would otherwise load the whole index, which it does not need.
        no_index = {**self._git.env, "GIT_INDEX_FILE": str(self._scratch / "none")}
        patch = await replace(self._git, env=no_index, max_bytes=_MAX_PATCH_BYTES).run(
            "diff-tree", "--patch", "--binary", self._last, tree, may_cut=True
        )
        if patch.cut:
            raise GitError(f"their patch is over {_MAX_PATCH_BYTES // MIB} MiB")
        self._last = tree
        return patch.stdout or None

    def _start(self) -> None:
        if self._git.folder.is_symlink():
            raise GitError("the call replaced its checkout with a symbolic link")
        if not self._is_started:
            shutil.rmtree(self._scratch, ignore_errors=True)
            (self._scratch / "objects/info").mkdir(parents=True)
            borrowed = f"{self._git.env['GIT_DIR']}/objects\n"
            (self._scratch / "objects/info/alternates").write_text(borrowed)
            shutil.copy2(self._checkout_index, self._scratch / "index")
            self._is_started = True
        (self._scratch / "index.lock").unlink(missing_ok=True)  # from a killed git

    def _names_of(self, files: Sequence[Path]) -> set[str]:
        """Returns their paths in the checkout. A link counts as itself and as its target."""
        top = Path(os.path.realpath(self._git.folder))
        files = [file for file in files if "\0" not in str(file)]
        found = {Path(os.path.realpath(file)) for file in files}
        found |= {Path(os.path.realpath(file.parent), file.name) for file in files}
        return {str(file.relative_to(top)) for file in found if top in file.parents}

    async def _changed(self) -> set[str]:
        # Not `git add`, which would run git in any repository that the agent has made here.
        names = set(
            await self._git.paths("ls-files", "--modified", "--others", "--exclude-standard")
        )
        for nested in [name for name in names if name.endswith("/")]:
            names.remove(nested)
            names |= set(await asyncio.to_thread(states_under, self._git.folder, nested[:-1]))
        return names

    async def _stage(self, names: set[str]) -> None:
        top = self._git.folder
        names = {name for name in names if not {".git", ".."} & set(name.split("/"))}
        names -= {name for name in names if is_real_folder(top, name)}
        present = {name for name in names if is_file_or_link(top, name)}
        for option, group in (("--force-remove", names - present), ("--add", present)):
            if group:
                listed = os.fsencode("".join(f"{name}\0" for name in group))
                await self._git.run(
                    "update-index", option, "--replace", "-z", "--stdin", stdin=listed
                )
