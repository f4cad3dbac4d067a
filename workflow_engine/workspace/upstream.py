"""Brings a schedule's branch up to date with the ref that it came from."""

from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import GitWorkspace, UpstreamConflict
from workflow_engine.machine.git import GitError
from workflow_engine.workspace.commits import make_commit
from workflow_engine.workspace.merging import Conflict, merge
from workflow_engine.workspace.mirror import Mirror, mirror_home
from workflow_engine.workspace.remote import HEADS, PushLimit, Remote

_MAX_COMMITS_SEARCHED = 100


async def take_in_upstream(
    workspace: GitWorkspace, upstream: str, settings: Settings, limit: PushLimit
) -> GitWorkspace:
    """Moves the workspace's branch to hold `upstream`, or else notes the conflict for an agent."""
    tip, ref = workspace.base, f"{HEADS}{workspace.branch}"
    if tip == upstream:
        return workspace
    mirror = Mirror(mirror_home(settings, workspace.url))
    async with mirror.in_use(tip):
        remote = Remote(workspace.url, mirror.folder, limit=limit)
        await mirror.obtain(remote, tip, upstream)
        fork = await mirror.git.ask("merge-base", tip, upstream)
        if fork == upstream:
            return workspace
        if fork is None:
            raise GitError(f"{workspace.branch} shares no history with its ref; delete it")
        is_merged = fork == tip or await _was_copied(mirror, tip, fork, upstream)
        if is_merged and ref.startswith(f"{HEADS}wfe/"):  # Any other branch may be a person's.
            await remote.push({ref: ""})
            return workspace.model_copy(update={"base": upstream})
        tree = f"{upstream}^{{tree}}" if is_merged else await merge(mirror, upstream, fork, tip)
        if isinstance(tree, Conflict):
            conflict = UpstreamConflict(commit=upstream, files=tree.files)
            return workspace.model_copy(update={"conflict": conflict})
        if fork != tip:
            message = f"Merge upstream into {workspace.branch}\n"
            upstream = await make_commit(mirror.folder, tree, [tip, upstream], message)
        await remote.push({ref: upstream})
        return workspace.model_copy(update={"base": upstream})


async def _was_copied(mirror: Mirror, tip: str, fork: str, upstream: str) -> bool:
    """Returns whether upstream has had all of the branch's changes, as after a squash or a rebase.

    Its later commits may have changed the same lines again, so the earlier ones are tried too.
    """
    if not (files := (await mirror.changes(fork, tip)).files):
        return False
    # Only a commit that changes one of the branch's files can be the one that completes the copy.
    wanted = "\n".join([f"{fork}..{upstream}", "--", *(f":(literal){file}" for file in files)])
    listed = await mirror.git.text("rev-list", "--reverse", "--stdin", stdin=f"{wanted}\n")
    for commit in [upstream, *listed.split()[:_MAX_COMMITS_SEARCHED]]:
        tree = await mirror.git.text("rev-parse", f"{commit}^{{tree}}")
        if await merge(mirror, tip, fork, commit) == tree:
            return True
    return False
