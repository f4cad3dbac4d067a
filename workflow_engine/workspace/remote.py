"""Talks to a remote, and names the refs that the engine keeps there.

    wfe/<run>                             the branch with a run's edits
    wfe/<run>-<seq>-<commit>              the branch with an isolated call's edits
    refs/wfe/<run>/failed/<seq>-<commit>  the edits of a call that failed its check or a merge
    refs/wfe/<run>/attempts/<commit>      a head that the store does not hold, until it is published

Whatever an attempt pushes is named after its commit, so no attempt can overwrite another's.
Nothing is ever pushed with force.
"""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from workflow_engine.machine.git import Git, GitError

HEADS = "refs/heads/"
TRUNKS = ("main", "master")
RETRY_PAUSES = (0.5, 1, 2, 4, 8, 15, 30, 30, 30, 30)

_MAX_REFS_IN_A_PUSH = 1000  # They must fit on a command line.
_LIMIT_POLL_SECONDS = 1
_SECONDS = {"ls-remote": 60, "push": 600, "fetch": 3600}
_CONFIG = (
    "fetch.recurseSubmodules=no",
    "maintenance.auto=false",
    "push.followTags=false",
    "push.gpgSign=false",
    "push.recurseSubmodules=no",
    "advice.pushUpdateRejected=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
)
# Git does not pass its own `-c` settings on to the receiving side of a local push.
_RECEIVE_WITHOUT_PROGRAMS = (
    "--receive-pack=GIT_NO_LAZY_FETCH=1 GIT_ALLOW_PROTOCOL= git -c core.hooksPath=/dev/null"
    " -c core.fsmonitor=false -c core.alternateRefsCommand=true -c receive.autoGc=false"
    " -c receive.denyCurrentBranch=refuse receive-pack"
)

# Git's exit code is the same for a push that broke off.
_REJECTION = re.compile(r" ! \[(remote )?rejected\] ")


def is_rejection(error: GitError) -> bool:
    """Returns whether the remote refused a push, as opposed to being unreachable."""
    return bool(_REJECTION.search(str(error)))


def run_branch(run_id: str) -> str:
    return f"wfe/{run_id}"


def isolation_branch(run_id: str, seq: int, commit: str) -> str:
    return f"wfe/{run_id}-{seq}-{commit[:10]}"


def attempt_ref(run_id: str, commit: str) -> str:
    return f"refs/wfe/{run_id}/attempts/{commit}"


def failed_ref(run_id: str, seq: int, commit: str) -> str:
    return f"refs/wfe/{run_id}/failed/{seq}-{commit[:10]}"


class PushLimit(Protocol):
    async def take(self, url: str, count: int) -> bool:
        """Counts the pushes and returns True, unless the remote has had too many of late."""


@dataclass(frozen=True)
class Remote:
    url: str
    repository: Path
    """The bare repository on this side."""
    pauses: Sequence[float] = ()
    """The seconds to wait before each new try at a remote that cannot be reached."""
    is_folder_workspace: bool = False
    """If so, a command may have written its hooks and settings, so they must start no program."""
    limit: PushLimit | None = None

    async def refs(self) -> dict[str, str]:
        """Returns the commit that each ref points at, through any annotated tag."""
        listing = await self._persist("ls-remote", "--", self.url)
        pairs = (line.split("\t") for line in listing.split("\n") if line)
        return {name.removesuffix("^{}"): commit for commit, name in pairs}

    async def fetch(self, commit: str) -> None:
        fetch = ("fetch", "--quiet", "--no-tags", "--update-shallow", "--stdin", "--", self.url)
        try:
            await self._once(*fetch, stdin=commit)
        except GitError:
            # Some servers hand out only what a ref points at, and this commit may be further back.
            tips = set((await self.refs()).values())
            await self._persist(*fetch, stdin=commit if commit in tips else "\n".join(tips))
            await self._once(*fetch, stdin=commit)

    async def fetch_without_history(self, commit: str) -> None:
        await self._persist("fetch", "--depth=1", "--no-tags", "--", self.url, commit)

    async def push(self, commits: Mapping[str, str]) -> None:
        """Points each ref at its commit, or deletes it if that is empty."""
        specs = [f"{commit}:{ref}" for ref, commit in commits.items()]
        for start in range(0, len(specs), _MAX_REFS_IN_A_PUSH):
            batch = specs[start : start + _MAX_REFS_IN_A_PUSH]
            while self.limit and not await self.limit.take(self.url, 1):  # noqa: ASYNC110
                await asyncio.sleep(_LIMIT_POLL_SECONDS)
            await self._persist("push", "--quiet", "--", self.url, *batch)

    async def rehearse_push(self, commit: str, ref: str) -> None:
        """Tries this machine's credentials, though not the server's rules."""
        await self._persist("push", "--quiet", "--dry-run", "--", self.url, f"{commit}:{ref}")

    async def delete_refs(self, run_id: str, under: str = "") -> None:
        """Deletes a run's refs under refs/wfe/. If it has none, nothing is sent."""
        # Prunes the remote's refs that have no twin under refs/none/, which is all of them.
        twins = f"refs/none/*:refs/wfe/{run_id}/{under}*"
        await self._persist("push", "--quiet", "--prune", "--", self.url, twins)

    async def _persist(self, *args: str, stdin: str = "") -> str:
        for pause in self.pauses:
            try:
                return await self._once(*args, stdin=stdin)
            except GitError as error:
                if is_rejection(error):
                    raise
            await asyncio.sleep(pause)
        return await self._once(*args, stdin=stdin)

    async def _once(self, command: str, *args: str, stdin: str = "") -> str:
        git = Git.as_user(self.repository, *_CONFIG, GIT_DIR=str(self.repository))
        if command == "push" and self.is_folder_workspace:
            args = (_RECEIVE_WITHOUT_PROGRAMS, *args)
        try:
            async with asyncio.timeout(_SECONDS[command]):
                return await git.text(command, *args, stdin=stdin)
        except TimeoutError:
            raise GitError(f"git {command} took more than {_SECONDS[command]} s") from None
