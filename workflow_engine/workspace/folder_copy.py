"""Copies a folder workspace for a verified call, and applies that call's edit to the folder."""

import asyncio
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

from workflow_engine.core.settings import Settings
from workflow_engine.machine.folders import data_folder
from workflow_engine.machine.git import Git, GitError
from workflow_engine.machine.locks import lock
from workflow_engine.machine.sandbox.policy import Policy, policy_for
from workflow_engine.workspace.file_states import is_file_or_link
from workflow_engine.workspace.fingerprints import files_in
from workflow_engine.workspace.garbage import UNUSED_SECONDS
from workflow_engine.workspace.merging import Conflict, merge
from workflow_engine.workspace.mirror import Mirror


@dataclass(frozen=True)
class FolderCopy:
    mirror: Mirror
    root: Path
    """The top of the folder's repository, or else the folder."""
    folder: Path
    base: str | None
    settings: Settings
    is_sandboxed: bool
    """If so, the copy must neither show nor change more than a command could in the folder."""

    async def snapshot(self) -> str:
        """Returns a commit of the folder as it is now, without the files that git ignores."""
        async with lock(self.mirror.home / "folder.lock"):
            return await self._snapshot(await self._policy())

    async def apply(self, commit: str, parent: str) -> Conflict | None:
        """Makes the changes from `parent` to `commit` in the folder, or else makes none."""
        policy = await self._policy()
        for name in await self.mirror.git.paths("diff-tree", "-r", "--name-only", parent, commit):
            if policy and not _is_writable(policy, self.root / name):
                raise GitError(
                    f"the call changed {name!r}, which only --allow host may change in a folder"
                )
        async with lock(self.mirror.home / "folder.lock"):
            now = await self._snapshot(policy)
            tree = await merge(self.mirror, commit, parent, onto=now)
            if isinstance(tree, Conflict):
                return tree
            await self._git().run("read-tree", "-m", "-u", now, tree)
        return None

    async def _snapshot(self, policy: Policy | None) -> str:
        git = self._git()
        files = {file for top in {self.root, self.folder} for file in await files_in(str(top))}
        names = await asyncio.to_thread(self._visible, files, policy)
        self._tidy_index()
        gone = set(await git.paths("ls-files")) - names
        for option, group in (("--force-remove", gone), ("--add", names)):
            listed = os.fsencode("".join(f"{name}\0" for name in sorted(group)))
            await git.run("update-index", option, "-z", "--stdin", stdin=listed)
        tree = await git.text("write-tree")
        commit = await self.mirror.scratch_commit(tree, *filter(None, [self.base]))
        self.mirror.mark_whole(commit)
        return commit

    def _tidy_index(self) -> None:
        index = self.mirror.home / "folder-index"
        index.with_suffix(".lock").unlink(missing_ok=True)  # from a killed git
        if index.exists() and time.time() - index.stat().st_mtime > UNUSED_SECONDS:
            index.unlink()  # Its objects may have been collected.

    def _visible(self, files: set[str], policy: Policy | None) -> set[str]:
        rules = {data_folder(self.settings): "none", **(policy.paths if policy else {})}
        hidden = tuple(
            f"{path}/" for path in rules if rules[path] == "none" and self.root in path.parents
        )
        names = (os.path.relpath(f, self.root) for f in files if not f"{f}/".startswith(hidden))
        return {name for name in names if is_file_or_link(self.root, name)}

    async def _policy(self) -> Policy | None:
        if not self.is_sandboxed:
            return None
        return await asyncio.to_thread(policy_for, self.folder, [], self.settings, False)

    def _git(self) -> Git:
        # The index lasts, so that only the files that have changed are read again.
        git, index = self.mirror.git, self.mirror.home / "folder-index"
        env = {**git.env, "GIT_WORK_TREE": str(self.root), "GIT_INDEX_FILE": str(index)}
        return replace(git, folder=self.root, env=env)


def _is_writable(policy: Policy, path: Path) -> bool:
    return policy.access(path) == "write" and not any(map(path.is_relative_to, policy.protected))
