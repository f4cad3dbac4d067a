"""Asks a remote for a run's base commit, and whether it will take the run's edits."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from workflow_engine.core.addresses import local_path, without_credentials
from workflow_engine.core.errors import WorkflowError, invalid_argument
from workflow_engine.core.workspaces import GitWorkspace
from workflow_engine.machine.git import Git, GitError, create_bare
from workflow_engine.workspace.commits import make_commit
from workflow_engine.workspace.remote import (
    HEADS,
    TRUNKS,
    PushLimit,
    Remote,
    attempt_ref,
    run_branch,
)


class Probe:
    """A remote, seen from an empty scratch repository."""

    def __init__(self, remote: Remote, refs: dict[str, str], limit: PushLimit | None) -> None:
        self._limit = limit
        self.refs = refs
        self.branches = [ref.removeprefix(HEADS) for ref in refs if ref.startswith(HEADS)]
        self._remote = remote
        self._url = without_credentials(remote.url)
        self._git = Git.sealed(remote.repository)

    async def pin(self, ref: str, branch: str | None, writes: bool) -> GitWorkspace:
        workspace = await self.pin_at(await self._commit_named(ref), branch, writes)
        if ref in self.branches:
            workspace.branches[ref] = self.refs[HEADS + ref]
        return workspace

    async def pin_at(self, commit: str, branch: str | None, writes: bool) -> GitWorkspace:
        if branch is not None:
            await self._check_name(branch)
            self._check_room(branch)
            commit = self.refs.get(HEADS + branch, commit)
        if writes:
            self._check_room(run_branch("<runId>"))
            if branch is not None:
                await self._check_not_checked_out(branch)
            await self._check_push()
        return GitWorkspace(
            url=self._url, base=commit, branch=branch, writable=writes, branches=self._trunks()
        )

    def _trunks(self) -> dict[str, str]:
        """Returns main, master and the default branch, with any other at that same commit."""
        return {
            name: commit
            for name in self.branches
            if (commit := self.refs[HEADS + name]) == self.refs.get("HEAD") or name in TRUNKS
            if not name.startswith("wfe/")
        }

    async def _commit_named(self, ref: str) -> str:
        for name in (ref, HEADS + ref, f"refs/tags/{ref}"):
            if name in self.refs:
                return self.refs[name]
        if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", ref):
            if ref in self.refs.values():
                return ref
            with suppress(GitError):
                await self._remote.fetch_without_history(ref)
                return await self._git.text("rev-parse", "--verify", f"{ref}^{{commit}}")
        if not self.refs:
            raise invalid_argument(f"{self._url} has no commits; push one first")
        raise invalid_argument(
            f"{self._url} has no {'default branch' if ref == 'HEAD' else repr(ref)}; after `#`, "
            f"name a tag, a commit's full hash or a branch, such as {', '.join(self.branches[:5])}"
        )

    async def _check_name(self, branch: str) -> None:
        valid = await self._git.ask("check-ref-format", "--branch", branch) == branch
        if not valid or branch == "wfe" or branch.startswith("refs/"):
            raise invalid_argument(
                f"--branch cannot be {branch!r}; give a plain branch name, such as wfe/migration"
            )

    def _check_room(self, branch: str) -> None:
        for other in self.branches:
            if branch.startswith(f"{other}/") or other.startswith(f"{branch}/"):
                raise invalid_argument(
                    f"git cannot keep a branch {branch} beside the branch {other} "
                    f"of {self._url}; rename one of them"
                )

    async def _check_not_checked_out(self, branch: str) -> None:
        if folder := local_path(self._url):
            worktrees = await Git.as_user(folder).ask("worktree", "list", "--porcelain") or ""
            if f"branch {HEADS}{branch}" in worktrees.splitlines():
                raise invalid_argument(
                    f"{branch} is checked out in {folder}, so it cannot be moved; "
                    "give --branch another name, or switch that folder to another branch"
                )

    async def _check_push(self) -> None:
        """Makes a real push, since a dry run passes where the server's rules would refuse.

        A start does not wait for the remote's limit on pushes. At the limit, a dry run must do.
        """
        name = f"probe-{uuid4().hex}"
        tree, message = await self._git.text("mktree"), "Check that wfe may push\n"
        commit = await make_commit(self._remote.repository, tree, [], message)
        refs = (HEADS + run_branch(name), attempt_ref(name, commit))
        is_at_limit = self._limit and not await self._limit.take(self._url, 2)
        try:
            if is_at_limit:
                await self._remote.rehearse_push(commit, refs[0])
            else:
                await self._push_and_delete(refs, commit)
        except GitError as error:
            raise invalid_argument(
                f"cannot push to {self._url}; get the right to push refs/wfe/* and the branches "
                "wfe/*, with any password in a credential helper, and give git the identity and "
                f"signing key that the remote's rules ask for; or drop --allow ({error})"
            ) from None

    async def _push_and_delete(self, refs: tuple[str, ...], commit: str) -> None:
        try:
            await self._remote.push(dict.fromkeys(refs, commit))
        finally:
            with suppress(GitError):  # The remote may have taken one of the two.
                await self._remote.push(dict.fromkeys(refs, ""))


@asynccontextmanager
async def probing(url: str, limit: PushLimit | None = None) -> AsyncIterator[Probe]:
    with TemporaryDirectory(prefix="wfe-probe-") as scratch:
        remote = Remote(url, Path(scratch))
        try:
            refs = await remote.refs()
            await create_bare(remote.repository, like=next(iter(refs.values()), ""))
        except GitError as error:
            raise _unreadable(url, error) from None
        yield Probe(remote, refs, limit)


def _unreadable(url: str, error: GitError) -> WorkflowError:
    return invalid_argument(
        f"cannot read {without_credentials(url)}; check the URL, and that `git ls-remote` "
        f"reads it without asking, with any password in a credential helper ({error})"
    )
