"""What an attempt is given to work in, and the commit that it leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from workflow_engine.core.calls import Call
from workflow_engine.machine.git import GitError
from workflow_engine.workspace.agent_repository import AgentRepository
from workflow_engine.workspace.checkout import Checkout
from workflow_engine.workspace.commits import make_commit
from workflow_engine.workspace.history import RunHistory
from workflow_engine.workspace.merging import (
    ANY_MARKERS,
    OUR_MARKERS,
    Conflict,
    files_with_new_markers,
    merge,
)


@dataclass(frozen=True)
class Edit:
    """A call's edits as one commit, which so far only this machine has."""

    seq: int
    commit: str
    parent: str
    merged: tuple[str, ...] = ()
    """The commit's other parents, from branches that the call merged."""


class WorkDir:
    """The folder that an attempt works in. This base class has nothing to commit."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    async def commit(self) -> Edit | None:
        return None

    async def checkpoint(self, paths: Sequence[str] | None) -> bytes | None:
        """Returns a binary patch from the last checkpoint, or the commit, to the present files.

        `paths` are the only files that can have changed, and None stands for all that git does not
        ignore. The result is None if nothing changed, or if the folder is shared. Raises `GitError`
        or `OSError` if the files cannot be read, or the patch is too large.
        """
        return None

    async def merged(self) -> tuple[str, ...]:
        """Returns the commits of other branches that the call has merged so far."""
        return ()


class PrivateWorkDir(WorkDir):
    """A checkout that one call has to itself, which starts at the commit `parent`."""

    folder: Path

    def __init__(
        self,
        folder: Path,
        checkout: Checkout,
        repository: AgentRepository,
        history: RunHistory,
        parent: str,
        call: Call,
    ) -> None:
        super().__init__(folder)
        self.parent = parent
        self.repository = repository
        self._checkout = checkout
        self._history = history
        self._call = call
        self._checkpoints = checkout.checkpoints(parent)
        self._conflicted: Edit | None = None

    async def checkpoint(self, paths: Sequence[str] | None) -> bytes | None:
        files = None if paths is None else [self.folder / path for path in paths]
        return await self._checkpoints.save(files)

    async def merged(self) -> tuple[str, ...]:
        merged = list(await self.repository.merged_commits(self.parent))
        for commit in self._conflicted.merged if self._conflicted else ():
            if not await self._history.mirror.is_ancestor(commit, self.parent):
                merged.append(commit)
        return tuple(dict.fromkeys(merged))

    async def restore(self, patches: Sequence[bytes], merged: Sequence[str] = ()) -> None:
        """Applies checkpoints, in order, to a fresh checkout of the commit that they began at.

        With `merged`, it is left as after `git merge --no-commit`. The files are staged, so that
        aborting the merge drops them together with the second parent.
        """
        if patches:
            await self._checkpoints.restore(patches)
        if merged:
            self._checkpoints.stage_in(self._checkout.tree / ".git")
            await self.repository.reopen_merge(merged)

    async def commit(self) -> Edit | None:
        """Commits the files as they are. Call `reopen` before they change again."""
        mirror, call = self._history.mirror, self._call
        try:
            tree, merged = await self._checkout.snapshot(), await self.merged()
        except OSError as error:
            raise GitError(f"the call's edits could not be read: {error}") from None
        if not merged and tree == await mirror.git.text("rev-parse", f"{self.parent}^{{tree}}"):
            return None
        subject = " ".join(call.label.replace("\0", " ").split()) or f"Call {call.seq}"
        message = f"{subject}\n\nWfe-Run: {self._history.run_id}\nWfe-Call: {call.seq}\n"
        commit = await make_commit(mirror.folder, tree, [self.parent, *merged], message)
        return Edit(call.seq, commit, self.parent, merged)

    def reopen(self) -> None:
        self._checkout.reopen()

    async def go_back_to(self, edit: Edit | None) -> None:
        """Undoes what was written since `commit` returned this, apart from ignored files."""
        await self._checkout.put_files(edit.commit if edit else self.parent)

    async def move_to(self, head: str) -> None:
        """Drops the call's edits, and starts again from `head`."""
        await self._checkout.move_to(head)
        self.repository.offer_branches()
        self.parent, self._checkpoints = head, self._checkout.checkpoints(head)

    async def show_conflict(self, edit: Edit, conflict: Conflict) -> None:
        """Moves to the new head, with the edit merged in as uncommitted changes."""
        await self.move_to(conflict.head)
        await self._checkout.put_files(conflict.tree)
        self._conflicted = edit

    async def show_merge(self, commit: str) -> None:
        """Merges a commit of the remote into the files, with conflict markers."""
        mirror = self._history.mirror
        fork = await mirror.git.text("merge-base", self.parent, commit)
        merged = await merge(mirror, commit, fork, self.parent)
        await self._checkout.put_files(merged.tree if isinstance(merged, Conflict) else merged)

    async def count_as_merged(self, commit: str) -> None:
        """Makes a commit of the remote a parent of the call's own."""
        await self._history.obtain(commit)
        self._conflicted = Edit(self._call.seq, commit, self.parent, (commit,))

    async def unresolved_files(self, edit: Edit) -> list[str]:
        """Returns the files in which the edit would commit conflict markers."""
        git, earlier = self._history.mirror.git, self._conflicted
        found = await files_with_new_markers(git, OUR_MARKERS, edit.commit, [edit.parent])
        if earlier or edit.merged:
            sides = [edit.parent, *([earlier.commit] if earlier else edit.merged)]
            found += await files_with_new_markers(git, ANY_MARKERS, edit.commit, sides)
        return sorted(set(found))
