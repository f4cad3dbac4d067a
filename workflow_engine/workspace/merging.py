"""Merges an edit onto a newer head, and finds conflict markers that were left in one."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from workflow_engine.machine.git import Git
from workflow_engine.workspace.commits import make_commit
from workflow_engine.workspace.mirror import Mirror

# The engine's own markers name commits in full, which tells them from a manual's or a test's.
OUR_MARKERS = "^(<{7,}|>{7,}) [0-9a-f]{40}"
ANY_MARKERS = "^((<{7}|>{7}) |={7}\r?$)"


@dataclass(frozen=True)
class Conflict:
    """An edit that does not merge with the head."""

    head: str
    tree: str
    """The two merged, with conflict markers."""
    files: list[str]


async def pick(mirror: Mirror, commit: str, parent: str, onto: str) -> str | Conflict:
    """Returns a new commit on `onto` that makes the changes from `parent` to `commit`."""
    tree = await merge(mirror, commit, parent, onto)
    if isinstance(tree, Conflict):
        return tree
    shown = await mirror.git.text("show", "--no-patch", "--format=format:%P%n%B", commit)
    parents, _, message = shown.partition("\n")
    merged = [each for each in parents.split()[1:] if not await mirror.is_ancestor(each, onto)]
    return await make_commit(mirror.folder, tree, [onto, *merged], f"{message}\n")


async def merge(mirror: Mirror, commit: str, parent: str, onto: str) -> str | Conflict:
    """Returns the tree of `onto` with the changes from `parent` to `commit`."""
    # Git picks the merge base itself. With this stand-in for `onto` it must pick `parent`.
    ours = await mirror.scratch_commit(f"{onto}^{{tree}}", parent)
    tree, files = await _merge_tree(mirror.git, ours, commit)
    if files is not None:
        with TemporaryDirectory(prefix="wfe-merge-") as scratch:
            if git := await _with_attributes(mirror.git, Path(scratch), onto):
                tree, files = await _merge_tree(git, ours, commit)
    return tree if files is None else Conflict(onto, tree, files)


async def files_with_new_markers(
    git: Git, pattern: str, commit: str, sides: Collection[str]
) -> list[str]:
    """Returns the files that have more matching lines in `commit` than in the `sides` together."""
    files = await git.paths("diff-tree", "-r", "--name-only", f"-G{pattern}", f"{commit}^", commit)
    return [
        file
        for file in files
        if await _count(git, pattern, file, [commit]) > await _count(git, pattern, file, sides)
    ]


async def _count(git: Git, pattern: str, file: str, commits: Collection[str]) -> int:
    grep = ("grep", "-hcE", "-e", pattern, *commits, "--", f":(literal){file}")
    return sum(map(int, (await git.run(*grep, accept=(0, 1))).stdout.split()))


async def _merge_tree(git: Git, ours: str, theirs: str) -> tuple[str, list[str] | None]:
    merged = await git.run(
        "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs,
        accept=(0, 1),
    )  # fmt: skip
    tree, *files = merged.stdout.decode(errors="replace").rstrip("\0").split("\0")
    return tree, files if merged.exit_code else None


async def _with_attributes(git: Git, scratch: Path, commit: str) -> Git | None:
    """Returns a git that obeys the commit's .gitattributes, which it reads only from files."""
    (tree := scratch / "tree").mkdir()
    env = {"GIT_WORK_TREE": str(tree), "GIT_INDEX_FILE": str(scratch / "index")}
    git = replace(git, folder=tree, env={**git.env, **env})
    await git.run("read-tree", commit)
    if not (files := await git.paths("ls-files", "--", ":(glob)**/.gitattributes")):
        return None
    await git.run("checkout-index", "-z", "--stdin", stdin=os.fsencode("\0".join(files)))
    return git
