"""This machine's copy of a remote, in which commits are made and merged.

    <data>/workspaces/<hash of the URL>.lock     shared by all users; its time is the last use
    <data>/workspaces/<hash of the URL>/
        mirror/, mirror.lock                     a bare repository; the lock is for fetching
        push-checked                             its time is when a push last proved possible
        folder-index, folder.lock                for copying a folder workspace
        exported/<run>/                          a note of each branch that a run added to a folder
        checkouts/

The only refs are `refs/whole/<commit>`, each written once all of that commit's history is here.
No git command writes a ref, so a killed one leaves no ref locked.
"""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from uuid import uuid4

from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import Changes
from workflow_engine.machine.files import remove_folder
from workflow_engine.machine.folders import data_folder
from workflow_engine.machine.git import Git, create_bare
from workflow_engine.machine.locks import lock
from workflow_engine.workspace.remote import Remote


class Mirror:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.folder = home / "mirror"
        self.draft = home / "draft"
        self.whole_refs = self.folder / "refs" / "whole"
        self.use_lock = home.with_suffix(".lock")
        self.fetch_lock = home / "mirror.lock"
        self.push_checked = home / "push-checked"
        # As on a shared disk, a new file stays where it was put even if its neighbours moved.
        self.git = Git.sealed(self.folder, "merge.directoryRenames=false", GIT_DIR=str(self.folder))

    @asynccontextmanager
    async def in_use(self, base: str) -> AsyncIterator[None]:
        """Creates the mirror if need be, and keeps garbage collection away from it."""
        async with lock(self.use_lock, shared=True):
            self.use_lock.touch()
            if not self.folder.exists():
                await self._create(base)
            yield

    def has(self, commit: str) -> bool:
        return (self.whole_refs / commit).exists()

    async def obtain(self, remote: Remote, *commits: str) -> None:
        for commit in commits:
            if not self.has(commit):
                await self._fetch(remote, commit)
            self.mark_whole(commit)

    def mark_whole(self, commit: str) -> None:
        self.whole_refs.mkdir(exist_ok=True)
        draft = self.folder / f"ref-{uuid4().hex}"
        draft.write_text(f"{commit}\n")
        draft.replace(self.whole_refs / commit)

    async def scratch_commit(self, tree: str, *parents: str) -> str:
        """Makes an unsigned commit, for the engine's own use."""
        options = [word for parent in parents for word in ("-p", parent)]
        return await self.git.text("commit-tree", *options, tree)

    async def is_ancestor(self, commit: str, of: str) -> bool:
        return await self.git.ask("merge-base", "--is-ancestor", commit, of) is not None

    async def changes(self, old: str, new: str) -> Changes:
        summary = await self.git.text("diff", "--shortstat", old, new)
        listed = await self.git.text("diff-tree", "-r", "-z", "--name-only", old, new)
        files = listed.split("\0")[:-1]
        return Changes(
            commit=new, diffstat=summary.strip() or "0 files changed", files=files or None
        )

    async def _create(self, base: str) -> None:
        async with lock(self.fetch_lock):
            if not self.folder.exists():
                await remove_folder(self.draft)
                self.draft.mkdir()
                await create_bare(self.draft, like=base)
                self.draft.rename(self.folder)

    async def _fetch(self, remote: Remote, commit: str) -> None:
        async with lock(self.fetch_lock):
            if not self.has(commit):
                (self.folder / "shallow.lock").unlink(missing_ok=True)  # from a killed fetch
                await remote.fetch(commit)
                self.mark_whole(commit)


def mirrors_folder(settings: Settings) -> Path:
    return data_folder(settings) / "workspaces"


def mirror_home(settings: Settings, url: str) -> Path:
    return mirrors_folder(settings) / hashlib.sha256(url.encode()).hexdigest()[:16]
