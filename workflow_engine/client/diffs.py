"""What a run, or one of its calls, changed in a git workspace."""

from dataclasses import replace

from workflow_engine.client.engine import BaseEngine
from workflow_engine.client.run_reader import RunReader
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.limits import MIB
from workflow_engine.core.workspaces import Changes, GitWorkspace
from workflow_engine.machine.git import GitError
from workflow_engine.store.bundles import RunBundles
from workflow_engine.workspace.history import RunHistory
from workflow_engine.workspace.mirror import Mirror, mirror_home
from workflow_engine.workspace.remote import HEADS, Remote


class Diff(Changes):
    patch: str
    is_cut: bool
    """Whether the patch is longer than the 1 MiB that is given here."""


async def read_diff(engine: BaseEngine, reader: RunReader, seq: int | None = None) -> Diff:
    """Returns the run's edits so far, or a call's. It fetches with this machine's credentials."""
    start, run_id = reader.progress.start, reader.run_id
    workspace = start and start.workspace
    if not isinstance(workspace, GitWorkspace):
        raise invalid_argument(f"run {run_id} has no git workspace, so its edits are not recorded")
    mirror = Mirror(mirror_home(engine.settings, workspace.url))
    remote, bundles = Remote(workspace.url, mirror.folder), RunBundles(engine.store.runs, run_id)
    history = RunHistory(mirror, remote, workspace.base, run_id, bundles)
    try:
        async with mirror.in_use(workspace.base):
            if seq is None:
                return await _diff(history, workspace.base, reader.record.head or workspace.base)
            end = await reader.end_of(seq)
            if end and end.landed:
                return await _diff(history, end.landed.parent, end.landed.commit)
            if not (end and end.branch):
                raise invalid_argument(f"call {seq} of run {run_id} has landed no edits")
            ref = HEADS + end.branch
            commit = (await bundles.unpushed_refs()).get(ref) or (await remote.refs()).get(ref)
            if commit is None:
                raise invalid_argument(f"the branch {end.branch} has been deleted")
            return await _diff(history, f"{commit}^", commit)
    except (GitError, OSError) as error:
        raise invalid_argument(
            f"the diff cannot be read here ({error}); this machine needs to fetch {workspace.url}"
        ) from None


async def _diff(history: RunHistory, old: str, new: str) -> Diff:
    await history.obtain(new)
    git = replace(history.mirror.git, max_bytes=MIB, config=("core.quotePath=false",))
    patch = await git.run("diff", old, new, may_cut=True)
    changes = await history.mirror.changes(old, new)
    return Diff(**dict(changes), patch=patch.stdout.decode(errors="replace"), is_cut=patch.cut)
