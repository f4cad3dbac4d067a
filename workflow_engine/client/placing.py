"""Gives a run its workspace, and a resumed run the same one as before."""

import asyncio
from pathlib import Path

from workflow_engine.client.options import Options
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.rights import can_edit, needs_sandbox
from workflow_engine.core.runs import Terms
from workflow_engine.core.settings import Settings
from workflow_engine.core.values import well_formed
from workflow_engine.core.workspaces import FolderWorkspace, GitWorkspace, Workspace
from workflow_engine.machine.config import FILE_NAME
from workflow_engine.machine.folders import data_folder
from workflow_engine.policy.eligibility import find_sandbox
from workflow_engine.store.records import FolderState, RunRecord
from workflow_engine.workspace import choose_workspace, fingerprint


async def place(terms: Terms, settings: Settings, options: Options, earlier: Terms | None) -> None:
    if terms.dry_run:
        terms.rights = terms.rights if earlier else []  # a resume matches calls by their rights
        return
    if needs_sandbox(terms.rights) and not settings.redis_url:  # A fleet's workers say for theirs.
        await asyncio.to_thread(find_sandbox, settings)
    asked = None if options.workspace is None else str(options.workspace)
    branch, before = options.branch, earlier.workspace if earlier else None
    if earlier and asked is None:
        asked = before.address if before else "none"
        if isinstance(before, GitWorkspace):
            asked, branch = f"{asked}#{before.base}", branch or before.branch
    terms.workspace = await choose_workspace(
        asked,
        cwd=Path.cwd(),
        fleet=bool(settings.redis_url),
        branch=branch,
        writes=can_edit(terms.rights),
    )
    if earlier:
        _keep_base(terms.workspace, before)
    if "write" in terms.rights and terms.workspace is None:
        raise invalid_argument("--allow write needs files to write to; pass --workspace")
    if isinstance(terms.workspace, FolderWorkspace):
        inputs = [
            data_folder(settings),
            Path(FILE_NAME),
            *options.inputs,
            *filter(None, [options.file]),
        ]
        paths = {well_formed(str(path.resolve())) for path in inputs}
        terms.inputs = sorted(paths.union(earlier.inputs if earlier else ()))


async def look_at_folder(terms: Terms, inputs: list[str] | None = None) -> FolderState | None:
    if not isinstance(terms.workspace, FolderWorkspace):
        return None
    ignored = [Path(path) for path in inputs or terms.inputs]
    return FolderState(fingerprint=await fingerprint(terms.workspace, ignored))


async def check_unchanged(terms: Terms, earlier: Terms, record: RunRecord) -> None:
    """An input that is new to this run may, or may not, have been in the folder before."""
    for inputs in (earlier.inputs, terms.inputs):
        now = await look_at_folder(terms, inputs)
        if not (now and record.folder) or now.fingerprint == record.folder.fingerprint:
            return
    raise invalid_argument(
        f"the folder has changed since the last call that run {record.run_id} finished, so old "
        "results may be stale, or an edit half made. Look at it (`git status`), and then add "
        "--force to reuse them all the same, or start afresh with `wfe run`"
    )


def _keep_base(workspace: Workspace | None, before: Workspace | None) -> None:
    if (
        workspace
        and before
        and (workspace.kind, workspace.address) == (before.kind, before.address)
    ):
        workspace.base = before.base
    elif workspace or before:
        raise invalid_argument(
            "a resumed run keeps its workspace, since the old results came from there; "
            "leave --workspace out, or start afresh with `wfe run`"
        )
