"""Where a schedule meets its runs."""

from pathlib import Path

from workflow_engine.core.calls import can_edit
from workflow_engine.core.errors import RunNotFoundError, cannot_start, invalid_argument
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.schedules import WorkspaceSource
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import GitWorkspace, Workspace
from workflow_engine.machine.git import GitError
from workflow_engine.store.pushes import PushCounter
from workflow_engine.store.schedules import ScheduleDraft
from workflow_engine.store.store import Store
from workflow_engine.workspace import is_allowed_here, resolve_workspace
from workflow_engine.workspace.upstream import take_in_upstream


async def read_schedule(store: Store, name: str) -> ScheduleDraft | None:
    """Reads a schedule, and brings its fires up to date with their runs."""
    draft = await store.schedules.read(name)
    for fire in draft.schedule.running if draft else ():
        try:
            fire.follow(await store.runs.record(str(fire.run_id)))
        except RunNotFoundError:
            fire.status, fire.reason = "cancelled", "its run was deleted before its end was seen"
    return draft


async def workspace_for_fire(
    store: Store, source: WorkspaceSource, config: RunConfig, settings: Settings
) -> Workspace | None:
    """Pins the newest commit. A schedule's branch first takes in the ref that it came from."""
    if not is_allowed_here(source.workspace, settings.workspaces):
        raise invalid_argument(
            f"no worker may open {source.workspace.address}; "
            "add it to `workspaces` in the workers' settings"
        )
    limit = PushCounter(store.runs, settings)
    writes = can_edit(config.rights) and not config.dry_run
    workspace = await resolve_workspace(
        source.address, cwd=Path(), fleet=True, branch=source.branch, writes=writes, limit=limit
    )
    if not (isinstance(workspace, GitWorkspace) and workspace.branch):
        return workspace
    upstream = await resolve_workspace(
        source.address, cwd=Path(), fleet=True, branch=None, writes=False
    )
    assert isinstance(upstream, GitWorkspace)
    try:
        return await take_in_upstream(workspace, upstream.base, settings, limit)
    except GitError as error:
        raise cannot_start(f"{workspace.branch} could not take in upstream: {error}") from None
