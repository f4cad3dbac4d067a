"""One run's workspace, from its first call to its published branch.

The ledger holds the run's head, and this keeps no state: any process may do any step, or repeat it.
"""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from workflow_engine.core.calls import Call
from workflow_engine.core.errors import cannot_start
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import (
    Changes,
    FolderWorkspace,
    GitWorkspace,
    Landed,
    Workspace,
)
from workflow_engine.machine.git import Git, GitError
from workflow_engine.workspace.checkout_pool import private_checkout, shared_checkout
from workflow_engine.workspace.mirror import MergeConflict, Mirror, mirror_home
from workflow_engine.workspace.remote import (
    HEADS,
    RETRY_PAUSES,
    Remote,
    attempt_ref,
    conflict_ref,
    is_rejection,
    isolation_branch,
    run_branch,
)
from workflow_engine.workspace.work_dirs import Edit, PrivateWorkDir, WorkDir

_MAX_FILES_NAMED = 20
_PUSH_CHECK_SECONDS = 60


@dataclass(frozen=True)
class Conflict:
    ref: str
    explanation: str


class RunWorkspace:
    """Does a run's git work. A `head` of None stands for the base, and methods raise `GitError`."""

    def __init__(self, workspace: Workspace | None, run_id: str, settings: Settings) -> None:
        self._workspace = workspace
        self._run_id = run_id
        self._settings = settings

    @property
    def writable_base(self) -> str | None:
        """Returns the commit that the run's branch starts from, or None if it has no branch."""
        workspace = self._workspace
        return (
            workspace.base if isinstance(workspace, GitWorkspace) and workspace.writable else None
        )

    @asynccontextmanager
    async def open(self, call: Call, head: str | None, *, writes: bool) -> AsyncIterator[WorkDir]:
        """Yields a call's working folder, or raises `WorkflowError`.

        `writes` must be true for whatever can change files, commands included.
        """
        async with AsyncExitStack() as holding:
            try:
                work_dir = await self._work_dir(call, head, writes, holding)
            except (GitError, OSError) as error:
                raise cannot_start(f"the workspace is not ready: {error}") from None
            yield work_dir

    async def land(self, edit: Edit, head: str | None) -> Landed | Conflict:
        """Puts the edit on `head`, where any worker can fetch it. The caller moves the head."""
        async with self._connect() as (mirror, remote, base):
            head, commit = head or base, edit.commit
            if head != edit.parent:
                await mirror.obtain(remote, head)
                try:
                    commit = await mirror.pick(edit.commit, edit.parent, onto=head)
                except MergeConflict as conflict:
                    ref = conflict_ref(self._run_id, edit.seq, edit.commit)
                    await remote.push(edit.commit, ref)
                    return Conflict(ref, _explain(conflict.files, remote.url, ref))
            await self._share(mirror, remote, commit)
            return Landed(commit=commit, parent=head)

    async def set_aside(self, edit: Edit) -> Changes:
        """Puts an isolated call's edit on a branch of its own."""
        async with self._connect() as (mirror, remote, _):
            branch = isolation_branch(self._run_id, edit.seq, edit.commit)
            await remote.push(edit.commit, HEADS + branch)
            diffstat = await mirror.diffstat(edit.parent, edit.commit)
            return Changes(commit=edit.commit, branch=branch, diffstat=diffstat)

    async def inherit(self, old_head: str) -> None:
        """Keeps a resumed run's commits fetchable, whatever becomes of that run's own refs."""
        async with self._connect() as (mirror, remote, _):
            await mirror.obtain(remote, old_head)
            await self._share(mirror, remote, old_head)

    async def reapply(self, old: Landed, head: str | None) -> Landed | None:
        """Lands an inherited commit on `head`. Returns None if it no longer applies."""
        assert self._workspace and self._workspace.base
        head = head or self._workspace.base
        if head == old.parent:
            return old
        async with self._connect() as (mirror, remote, _):
            await mirror.obtain(remote, old.commit, head)
            try:
                commit = await mirror.pick(old.commit, old.parent, onto=head)
            except MergeConflict:
                return None
            await self._share(mirror, remote, commit)
            return Landed(commit=commit, parent=head)

    async def publish(self, head: str | None, *, completed: bool) -> Changes | None:
        """Pushes the run's branch and returns its changes, if it made any. This never raises."""
        if not isinstance(self._workspace, GitWorkspace):
            return None
        changes = None
        if head and head != self._workspace.base:
            try:
                changes = await self._push_branches(head, self._workspace.branch, completed)
            except (GitError, OSError) as error:
                kept = f"its edits are kept on the remote under {attempt_ref(self._run_id, '')}"
                return Changes(commit=head, problem=f"the run is not published ({error}); {kept}")
        with suppress(GitError, OSError):  # Pruning the run tries again.
            await self.delete_attempts()
        return changes

    async def delete_attempts(self) -> None:
        """Deletes the refs of the run's attempts, and so any edits that were not published."""
        if isinstance(self._workspace, GitWorkspace) and self._workspace.writable:
            async with self._connect() as (_, remote, _):
                await remote.delete_attempts(self._run_id)

    async def _work_dir(
        self, call: Call, head: str | None, writes: bool, holding: AsyncExitStack
    ) -> WorkDir:
        workspace, inside = self._workspace, ""
        if workspace is None:
            return WorkDir(None)
        if isinstance(workspace, FolderWorkspace):
            folder = _present(workspace)
            if not call.isolation:
                return WorkDir(folder)
            inside = await Git.offline(folder).ask("rev-parse", "--show-prefix") or ""
        mirror, remote, base = await holding.enter_async_context(self._connect())
        commit = head or base
        await mirror.obtain(remote, commit)
        if not writes:
            shared = shared_checkout(mirror, commit, self._run_id)
            checkout = await holding.enter_async_context(shared)
            return WorkDir(checkout.subfolder(inside))
        if isinstance(workspace, GitWorkspace) and workspace.writable:
            await self._check_push(mirror, remote, commit)
        checkout = await holding.enter_async_context(private_checkout(mirror, self._run_id))
        await checkout.prepare_for_writing(commit, self._run_id, base, self._settings)
        folder = checkout.subfolder(inside)
        checkpoints = checkout.checkpoints(commit)
        return PrivateWorkDir(folder, checkout, mirror, commit, call, self._run_id, checkpoints)

    async def _check_push(self, mirror: Mirror, remote: Remote, commit: str) -> None:
        """Checks that this worker may push, or it would pay for call after call and lose each."""
        checked = mirror.push_checked
        if not checked.exists() or time.time() - checked.stat().st_mtime > _PUSH_CHECK_SECONDS:
            await remote.rehearse_push(commit, attempt_ref(self._run_id, commit))
            checked.touch()

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[tuple[Mirror, Remote, str]]:
        """Yields the mirror, the remote and the base. A folder's remote is its own repository."""
        workspace = self._workspace
        assert workspace
        if workspace.base is None:
            raise GitError("isolation: 'worktree' needs a git repository with a commit")
        if isinstance(workspace, GitWorkspace):
            url = workspace.url
        else:
            url = await _repository_root(Path(workspace.path))
        mirror = Mirror(mirror_home(self._settings, url))
        async with mirror.in_use(workspace.base):
            is_folder = isinstance(workspace, FolderWorkspace)
            yield mirror, Remote(url, mirror.folder, RETRY_PAUSES, is_folder), workspace.base

    async def _share(self, mirror: Mirror, remote: Remote, commit: str) -> None:
        await remote.push(commit, attempt_ref(self._run_id, commit))
        mirror.mark_whole(commit)

    async def _push_branches(self, head: str, wanted: str | None, completed: bool) -> Changes:
        async with self._connect() as (mirror, remote, base):
            await mirror.obtain(remote, head)
            branch = run_branch(self._run_id)
            await _advance(mirror, remote, branch, head)
            changes = Changes(
                commit=head, branch=branch, diffstat=await mirror.diffstat(base, head)
            )
            if wanted and completed:
                try:
                    await _advance(mirror, remote, wanted, head)
                    changes.fast_forwarded = wanted
                except GitError as error:
                    changes.problem = (
                        f"{wanted} could not be fast-forwarded; merge {branch} into it ({error})"
                    )
            return changes


async def _advance(mirror: Mirror, remote: Remote, branch: str, commit: str) -> None:
    try:
        await remote.push(commit, HEADS + branch)
    except GitError as refusal:
        # An earlier try may have got there, and someone may have built on it since.
        if not is_rejection(refusal) or not (tip := (await remote.refs()).get(HEADS + branch)):
            raise
        await mirror.obtain(remote, tip)
        if await mirror.git.ask("merge-base", "--is-ancestor", commit, tip) is None:
            raise


async def _repository_root(folder: Path) -> str:
    git = Git.offline(folder)
    root = await git.text("rev-parse", "--show-toplevel")
    if await git.text("rev-parse", "--is-inside-work-tree") != "true":
        raise GitError(f"the git settings of {folder} point at {root}; unset core.worktree")
    return root


def _present(workspace: FolderWorkspace) -> Path:
    folder = Path(workspace.path)
    if not folder.is_dir():
        raise FileNotFoundError(f"this worker has no folder {folder}; use a git workspace")
    return folder


def _explain(files: list[str], url: str, ref: str) -> str:
    named = ", ".join(files[:_MAX_FILES_NAMED])
    if len(files) > _MAX_FILES_NAMED:
        named += f" and {len(files) - _MAX_FILES_NAMED} more"
    return (
        f"merge conflict: another call changed {named} first. "
        f"This call's commit is kept: git fetch {url} {ref}"
    )
