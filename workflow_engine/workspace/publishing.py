"""Pushes what a run has made, once it has stopped."""

from contextlib import suppress
from dataclasses import replace

from workflow_engine.core.workspaces import Changes
from workflow_engine.machine.git import GitError
from workflow_engine.workspace.history import RunHistory
from workflow_engine.workspace.remote import HEADS, is_rejection, run_branch


async def publish(history: RunHistory, head: str, wanted: str | None) -> Changes | None:
    """Pushes the run's branch with its other refs, and fast-forwards the branch `wanted`."""
    others = await history.bundles.unpushed_refs() if history.bundles else {}
    has_edits, branch = head != history.base, run_branch(history.run_id)
    own = {HEADS + branch: head} if has_edits else {}
    for commit in (*own.values(), *others.values()):
        await history.obtain(commit)
    problem = await _push_together(history, own, others)
    with suppress(GitError):  # Pruning the run tries again.
        await replace(history.remote, pauses=()).delete_refs(history.run_id, "attempts/")
    if not has_edits:
        return Changes(commit=head, problem=problem) if problem else None
    changes = await history.mirror.changes(history.base, head)
    changes.branch, changes.problem = branch, problem
    if wanted:
        try:
            await _advance(history, HEADS + wanted, head)
            changes.fast_forwarded = wanted
        except GitError as error:
            changes.problem = (
                f"{wanted} could not be fast-forwarded; merge {branch} into it ({error})"
            )
    return changes


async def _push_together(
    history: RunHistory, own: dict[str, str], others: dict[str, str]
) -> str | None:
    """Makes one push if it can. Raises if `own` fails, and returns why if only `others` do."""
    try:
        await history.remote.push(own | others)
    except GitError as error:
        if not is_rejection(error):
            raise
        for ref, commit in own.items():
            await _advance(history, ref, commit)
        try:
            await history.remote.push(others)
        except GitError as refusal:
            return f"the edits of its isolated or failed calls could not be pushed ({refusal})"
    if others and history.bundles:
        await history.bundles.unpushed_refs(pushed=others)
    return None


async def _advance(history: RunHistory, ref: str, commit: str) -> None:
    try:
        await history.remote.push({ref: commit})
    except GitError as refusal:
        # An earlier try may have got there, and someone may have built on it since.
        if not is_rejection(refusal) or not (tip := (await history.remote.refs()).get(ref)):
            raise
        await history.obtain(tip)
        if not await history.mirror.is_ancestor(commit, tip):
            raise
