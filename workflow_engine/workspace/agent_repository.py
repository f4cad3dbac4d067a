"""The `.git` that a call has to itself: the branches put there, and what the call did in it.

A command may have written anything there. So its files are read as data, and git never runs in it.
"""

import asyncio
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import mkstemp

from workflow_engine.machine.git import Git, GitError
from workflow_engine.workspace.file_states import is_real_folder, states_under
from workflow_engine.workspace.history import RunHistory
from workflow_engine.workspace.remote import HEADS

_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_MAX_GIT_SECONDS = 60


class AgentRepository:
    def __init__(self, tree: Path, history: RunHistory, branches: Mapping[str, str]) -> None:
        self._tree = tree
        self._history = history
        self._offered = branches
        self._reopened: set[str] = set()
        self._merges: dict[tuple[str, frozenset[str]], tuple[str, ...]] = {}

    def offer_branches(self) -> None:
        """Lets a fresh `.git` name each branch, as `main` and as `origin/main`."""
        lines = (
            f"{commit} {prefix}{name}\n"
            for prefix in (HEADS, "refs/remotes/origin/")
            for name, commit in self._offered.items()
        )
        descriptor, draft = mkstemp(dir=self._tree / ".git")  # Readers may share the checkout.
        with os.fdopen(descriptor, "wb") as file:
            file.write(os.fsencode("".join(lines)))
        Path(draft).replace(self._tree / ".git/packed-refs")

    async def reopen_merge(self, commits: Sequence[str]) -> None:
        """Leaves a fresh `.git` in a merge of these commits, to be committed or aborted."""
        for commit in commits:
            with suppress(GitError):  # Its branch was rewritten, so there is no merge to keep.
                await self._history.mirror.obtain(self._history.remote, commit)
                self._reopened.add(commit)
        if lines := [f"{commit}\n" for commit in commits if commit in self._reopened]:
            (self._tree / ".git/MERGE_HEAD").write_text("".join(lines))

    async def merged_commits(self, parent: str) -> tuple[str, ...]:
        """Returns the commits of the remote's branches that the call merged into `parent`."""
        head = self._read("HEAD")
        if head.startswith(f"ref: {HEADS}"):
            head = self._branches().get(head.removeprefix(f"ref: {HEADS}"), "")
        tips = set(filter(_COMMIT.fullmatch, [head, *self._read("MERGE_HEAD").split()])) - {parent}
        if not tips:
            return ()
        key = (parent, frozenset(tips))
        if key not in self._merges:  # Each turn asks, and finding out may take the network.
            self._merges[key] = tuple(await self._find_merged(parent, tips))
        return self._merges[key]

    async def export_branches(self) -> None:
        """Pushes the branches that the call made, and those of this run's that it added to."""
        remote, notes = self._history.remote, self._history.mirror.home / "exported"
        made = dict(self._branches().items() - self._offered.items())
        present = await remote.refs() if made else {}
        for name, commit in made.items():
            note = notes / self._history.run_id / hashlib.sha256(os.fsencode(name)).hexdigest()
            if note.exists() or (HEADS + name not in present and name.split("/")[0] != "wfe"):
                await self._copy_to_mirror(commit)
                await remote.push({HEADS + name: commit})
                note.parent.mkdir(parents=True, exist_ok=True)
                note.touch()

    async def _find_merged(self, parent: str, tips: set[str]) -> list[str]:
        listed = await self._ask("rev-list", "--parents", *tips, f"^{parent}")
        added = {line.split()[0]: line.split()[1:] for line in listed.splitlines()}
        known = {*self._offered.values(), *self._reopened}
        if len(tips) > 1 or any(len(parents) > 1 for parents in added.values()):
            known |= await self._fetched_by_the_call(set(added))
        found = {await self._ask("merge-base", branch, *tips) for branch in known} & added.keys()
        return (await self._ask("merge-base", "--independent", *found)).split() if found else []

    async def _copy_to_mirror(self, commit: str) -> None:
        known = (self._history.base, *self._offered.values())
        wanted = f"{commit}\n" + "".join(f"^{each}\n" for each in known)
        async with asyncio.timeout(_MAX_GIT_SECONDS):
            pack = await self._git().run(
                "pack-objects", "--revs", "--stdout", stdin=wanted.encode()
            )
        await self._history.mirror.git.run("unpack-objects", "-q", "--strict", stdin=pack.stdout)

    async def _fetched_by_the_call(self, added: set[str]) -> set[str]:
        """With the network, a call can merge any branch, and a newer tip than it was offered."""
        refs: dict[str, str] = {}
        with suppress(GitError):  # The branches that it was offered must do.
            refs = await replace(self._history.remote, pauses=()).refs()
        tips = {commit for ref, commit in refs.items() if ref.startswith(HEADS)} & added
        await self._history.mirror.obtain(self._history.remote, *tips)
        return tips

    def _branches(self) -> dict[str, str]:
        packed = (line.partition(" ") for line in self._read("packed-refs").splitlines())
        refs = {ref: commit for commit, _, ref in packed}
        if is_real_folder(self._tree, ".git/refs/heads"):
            loose = states_under(self._tree / ".git", "refs/heads")
            refs |= {ref: self._read(ref) for ref in loose}
        return {
            ref.removeprefix(HEADS): commit
            for ref, commit in refs.items()
            if ref.startswith(HEADS) and _COMMIT.fullmatch(commit)
        }

    def _read(self, name: str) -> str:
        file = self._tree / ".git" / name
        is_plain = is_real_folder(self._tree, ".git") and not file.is_symlink() and file.is_file()
        return os.fsdecode(file.read_bytes()).strip() if is_plain else ""

    def _git(self) -> Git:
        """Returns the mirror's git, which also sees the call's objects."""
        git, objects = self._history.mirror.git, self._tree / ".git/objects"
        # Through a link or its own alternates, a call could have another repository read.
        borrowed = self._read("objects/info/alternates")
        if not is_real_folder(self._tree, ".git/objects") or borrowed != f"{git.folder}/objects":
            return git
        if any(path.is_symlink() for path in objects.rglob("*")):
            return git
        return replace(git, env={**git.env, "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{objects}"'})

    async def _ask(self, *args: str) -> str:
        with suppress(TimeoutError):  # as with a named pipe in place of an object
            async with asyncio.timeout(_MAX_GIT_SECONDS):
                return await self._git().ask(*args) or ""
        return ""
