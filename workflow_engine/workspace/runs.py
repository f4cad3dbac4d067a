"""One run's workspace, from its first call to its published branch.

The ledger holds the run's head, and this keeps no state: any process may do any step, or repeat it.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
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
from workflow_engine.machine.git import GitError
from workflow_engine.workspace.bundles import BundleStore
from workflow_engine.workspace.folder_copy import FolderCopy
from workflow_engine.workspace.history import RunHistory
from workflow_engine.workspace.merging import Conflict, pick
from workflow_engine.workspace.mirror import Mirror, mirror_home
from workflow_engine.workspace.opening import Opener, present_folder, repository_root
from workflow_engine.workspace.publishing import publish
from workflow_engine.workspace.remote import (
    HEADS,
    RETRY_PAUSES,
    PushLimit,
    Remote,
    failed_ref,
    isolation_branch,
)
from workflow_engine.workspace.work_dirs import Edit, PrivateWorkDir, WorkDir


class RunWorkspace:
    """Does a run's git work. A `head` of None stands for the base, and methods raise `GitError`.

    Without `bundles`, every commit is pushed. `is_sandboxed` is false for a run that has `host`.
    """

    def __init__(
        self,
        workspace: Workspace | None,
        run_id: str,
        settings: Settings,
        bundles: BundleStore | None = None,
        *,
        is_sandboxed: bool = True,
        push_limit: PushLimit | None = None,
    ) -> None:
        self._workspace = workspace
        self._run_id = run_id
        self.settings = settings
        self._bundles = bundles if isinstance(workspace, GitWorkspace) else None
        self._is_sandboxed = is_sandboxed
        self._push_limit = push_limit

    @property
    def writable_base(self) -> str | None:
        """Returns the commit that the run's branch starts from, or None if it has no branch."""
        workspace = self._workspace
        return (
            workspace.base if isinstance(workspace, GitWorkspace) and workspace.writable else None
        )

    @asynccontextmanager
    async def open(
        self, call: Call, head: str | None, *, writes: bool, is_copy: bool = False
    ) -> AsyncIterator[WorkDir]:
        """Yields a call's working folder, or raises `WorkflowError`.

        `writes` must be true for whatever can change files, commands included. With `is_copy`, a
        call that would share a folder workspace gets a copy of it, as a verified call does.
        """
        async with AsyncExitStack() as holding:
            try:
                work_dir = await self._work_dir(call, head, writes, is_copy, holding)
            except (GitError, OSError) as error:
                raise cannot_start(f"the workspace is not ready: {error}") from None
            yield work_dir

    async def land(self, edit: Edit, head: str | None) -> Landed | Conflict | None:
        """Puts the edit on `head`, where any worker can obtain it. The caller moves the head.

        In a folder workspace it changes the folder's files instead, and returns None.
        """
        async with self._connect() as history:
            if isinstance(self._workspace, FolderWorkspace):
                return await self._folder_copy(history).apply(edit.commit, edit.parent)
            return await _land(history, edit.commit, edit.parent, head or history.base)

    async def set_aside(self, edit: Edit) -> str:
        """Gives an isolated call's edit a branch of its own, and returns its name."""
        async with self._connect() as history:
            branch = isolation_branch(self._run_id, edit.seq, edit.commit)
            await history.share(edit.commit, HEADS + branch)
            return branch

    async def export_branches(self, work_dir: WorkDir) -> None:
        """Adds the branches that an isolated call made to a folder workspace's repository."""
        if isinstance(self._workspace, FolderWorkspace) and isinstance(work_dir, PrivateWorkDir):
            with suppress(GitError, OSError):  # Its edits are on the engine's branch all the same.
                await work_dir.repository.export_branches()

    async def keep(self, edit: Edit) -> str:
        """Keeps an edit that cannot land under a ref, and returns how to fetch it."""
        async with self._connect() as history:
            if not history.base:
                history.mirror.mark_whole(edit.commit)
                return f"git fetch {history.mirror.folder} refs/whole/{edit.commit}"
            ref = failed_ref(self._run_id, edit.seq, edit.commit)
            await history.share(edit.commit, ref)
            return f"git fetch {history.remote.url} {ref}"

    async def inherit(self, old_head: str) -> None:
        """Keeps a resumed run's commits within reach, whatever becomes of that run."""
        async with self._connect() as history:
            await history.inherit(old_head)

    async def reapply(self, old: Landed, head: str | None) -> Landed | None:
        """Lands an inherited commit on `head`. Returns None if it no longer applies."""
        assert self._workspace and self._workspace.base
        head = head or self._workspace.base
        if head == old.parent:
            return old
        async with self._connect() as history:
            await history.obtain(old.commit)
            landed = await _land(history, old.commit, old.parent, head)
            return None if isinstance(landed, Conflict) else landed

    async def publish(self, head: str | None, *, completed: bool) -> Changes | None:
        """Pushes the run's branches and returns its changes, if it made any. This never raises."""
        workspace = self._workspace
        if not isinstance(workspace, GitWorkspace) or not workspace.writable:
            return None
        head = head or workspace.base
        try:
            async with self._connect() as history:
                return await publish(history, head, workspace.branch if completed else None)
        except (GitError, OSError) as error:
            fix = f"its edits are kept until it is pruned, and `wfe resume {self._run_id}` has them"
            return Changes(commit=head, problem=f"the run is not published ({error}); {fix}")

    async def delete_attempts(self) -> None:
        """Deletes all of the run's refs but its branches, as pruning it must."""
        workspace = self._workspace
        if self.writable_base or (isinstance(workspace, FolderWorkspace) and workspace.base):
            async with self._connect() as history:
                await history.remote.delete_refs(self._run_id)

    async def _work_dir(
        self, call: Call, head: str | None, writes: bool, is_copy: bool, holding: AsyncExitStack
    ) -> WorkDir:
        workspace = self._workspace
        if workspace is None:
            return WorkDir(None)
        if isinstance(workspace, FolderWorkspace):
            folder = present_folder(workspace)
            if not (call.isolation or call.verify or is_copy):
                return WorkDir(folder)
            if call.isolation and workspace.base is None:
                raise GitError("isolation: 'worktree' needs a git repository with a commit")
        history = await holding.enter_async_context(self._connect())
        if history.base and not head:
            await history.obtain(history.base)
        if isinstance(workspace, FolderWorkspace) and not call.isolation:
            is_here = head and history.mirror.has(head)
            head = head if is_here else await self._folder_copy(history).snapshot()
        opener = Opener(workspace, history, self.settings, holding)
        commit = head or history.base
        return await (opener.private(call, commit) if writes else opener.shared(commit))

    def _folder_copy(self, history: RunHistory) -> FolderCopy:
        assert isinstance(self._workspace, FolderWorkspace)
        root, folder = Path(history.remote.url), Path(self._workspace.path)
        base, settings = self._workspace.base, self.settings
        return FolderCopy(history.mirror, root, folder, base, settings, self._is_sandboxed)

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[RunHistory]:
        """A folder's remote is its own repository. If it has no commit, the base is empty."""
        workspace = self._workspace
        assert workspace
        is_folder, base = isinstance(workspace, FolderWorkspace), workspace.base or ""
        url = workspace.address
        if is_folder and base:
            url = await repository_root(Path(url))
        mirror = Mirror(mirror_home(self.settings, url))
        async with mirror.in_use(base):
            pauses = () if is_folder else RETRY_PAUSES
            remote = Remote(url, mirror.folder, pauses, is_folder, self._push_limit)
            yield RunHistory(mirror, remote, base, self._run_id, self._bundles)


async def _land(history: RunHistory, commit: str, parent: str, head: str) -> Landed | Conflict:
    if head != parent:
        await history.obtain(head)
        picked = await pick(history.mirror, commit, parent, onto=head)
        if isinstance(picked, Conflict):
            return picked
        commit = picked
    await history.share(commit)
    return Landed(commit=commit, parent=head)
