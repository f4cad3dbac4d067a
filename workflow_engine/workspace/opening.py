"""Gets a checkout ready for one call."""

import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from workflow_engine.core.calls import Call
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import FolderWorkspace, GitWorkspace, Workspace
from workflow_engine.machine.git import Git, GitError
from workflow_engine.workspace.agent_repository import AgentRepository
from workflow_engine.workspace.allowlist import setup_for
from workflow_engine.workspace.checkout import Checkout
from workflow_engine.workspace.checkout_pool import private_checkout, shared_checkout
from workflow_engine.workspace.commits import make_commit
from workflow_engine.workspace.history import RunHistory
from workflow_engine.workspace.remote import HEADS, TRUNKS, attempt_ref
from workflow_engine.workspace.work_dirs import PrivateWorkDir, WorkDir

_PUSH_CHECK_SECONDS = 3600
_MAX_FOLDER_BRANCHES = 20


@dataclass(frozen=True)
class Opener:
    workspace: Workspace
    history: RunHistory
    settings: Settings
    holding: AsyncExitStack
    """Gives the checkout back when the call is over."""

    async def shared(self, commit: str) -> WorkDir:
        await self.history.obtain(commit)
        lent = shared_checkout(self.history.mirror, commit, self.history.run_id)
        checkout = await self.holding.enter_async_context(lent)
        await self._repository_in(checkout)
        return WorkDir(await self._folder_in(checkout))

    async def private(self, call: Call, commit: str) -> PrivateWorkDir:
        history = self.history
        await history.obtain(commit)
        if isinstance(self.workspace, GitWorkspace) and self.workspace.writable:
            await self._check_push()
        lent = private_checkout(history.mirror, history.run_id)
        checkout = await self.holding.enter_async_context(lent)
        # `setup` has no sandbox, and a folder without a commit has no files that it can trust.
        setup = setup_for(self.workspace, self.settings) if history.base else None
        settings = self.settings.model_copy(update={"setup": setup})
        await checkout.prepare_for_writing(commit, history.run_id, history.base, settings)
        repository, folder = await self._repository_in(checkout), await self._folder_in(checkout)
        return PrivateWorkDir(folder, checkout, repository, history, commit, call)

    async def _folder_in(self, checkout: Checkout) -> Path:
        if isinstance(self.workspace, GitWorkspace) or not self.workspace.base:
            return checkout.tree
        git = Git.offline(Path(self.workspace.path))
        return checkout.subfolder(await git.ask("rev-parse", "--show-prefix") or "")

    async def _repository_in(self, checkout: Checkout) -> AgentRepository:
        mirror, offered = self.history.mirror, {}
        remote = replace(self.history.remote, pauses=())
        for name, commit in (await self._branches()).items():
            with suppress(GitError):  # It may have been rewritten, and few calls need it.
                await mirror.obtain(remote, commit)
                offered[name] = commit
        repository = AgentRepository(checkout.tree, self.history, offered)
        repository.offer_branches()
        return repository

    async def _branches(self) -> dict[str, str]:
        """Returns those pinned for the run, or a folder's trunk and its newest branches."""
        if isinstance(self.workspace, GitWorkspace):
            return self.workspace.branches
        git, fields = Git.offline(Path(self.workspace.path)), "%(refname:lstrip=2) %(objectname)"
        listed = await git.ask("for-each-ref", "--sort=-committerdate", f"--format={fields}", HEADS)
        tips = dict(line.split(" ") for line in (listed or "").split("\n") if line)
        newest = [name for name in tips if not name.startswith("wfe/")][:_MAX_FOLDER_BRANCHES]
        return {
            name: tips[name] for name in (*TRUNKS, *newest) if name in tips and self.history.base
        }

    async def _check_push(self) -> None:
        """Checks that this worker can sign and log in, before it pays for edits."""
        mirror, base = self.history.mirror, self.history.base
        checked = mirror.push_checked
        if not checked.exists() or time.time() - checked.stat().st_mtime > _PUSH_CHECK_SECONDS:
            await make_commit(mirror.folder, f"{base}^{{tree}}", [base], "")
            await self.history.remote.rehearse_push(base, attempt_ref(self.history.run_id, base))
            checked.touch()


async def repository_root(folder: Path) -> str:
    git = Git.offline(folder)
    root = await git.text("rev-parse", "--show-toplevel")
    if await git.text("rev-parse", "--is-inside-work-tree") != "true":
        raise GitError(f"the git settings of {folder} point at {root}; unset core.worktree")
    return root


def present_folder(workspace: FolderWorkspace) -> Path:
    folder = Path(workspace.path)
    if not folder.is_dir():
        raise FileNotFoundError(f"this worker has no folder {folder}; use a git workspace")
    return folder
