"""Keeps a resume within the server's grant.

A resumed run inherits the earlier run's terms, and that run may have been started by someone
who could grant more. Narrowing them instead of refusing would pay again for every call, since
calls match by their rights.
"""

from collections.abc import AsyncIterator
from http import HTTPStatus
from pathlib import Path

from fastapi import HTTPException

from workflow_engine.client.options import StartOptions, check_options
from workflow_engine.client.planning import plan_terms
from workflow_engine.core.runs import Terms, check_run_id
from workflow_engine.core.workspaces import GitWorkspace, Workspace
from workflow_engine.web.site import Site
from workflow_engine.workspace import choose_workspace


async def grant_for_resume(site: Site, run_id: str) -> StartOptions:
    earlier = await site.engine.store.runs.terms(check_run_id(run_id))
    if excess := [what async for what in _excess(site, earlier)]:
        raise HTTPException(
            HTTPStatus.FORBIDDEN,
            f"run {run_id} has {', '.join(excess)}, which this server does not grant; "
            f"use `wfe resume {run_id}`, or give `wfe serve` the same flags",
        )
    return site.grant | StartOptions(allow=None, workspace=None)


async def _excess(site: Site, earlier: Terms) -> AsyncIterator[str]:
    settings = site.engine.settings
    granted = plan_terms(settings, check_options(site.grant), None)
    provider = earlier.provider or settings.provider
    if provider != (granted.provider or settings.provider):
        yield f"--provider {provider}"
    for term in ("model", "force_model", "pool"):
        if (value := getattr(earlier, term)) not in (None, getattr(granted, term)):
            yield f"--{term.replace('_', '-')} {value}"
    if rights := sorted({*earlier.rights} - {*granted.rights}):
        yield f"--allow {','.join(rights)}"
    if earlier.workspace and not await _is_granted(site, earlier.workspace):
        yield f"--workspace {earlier.workspace.address}"
    if isinstance(earlier.workspace, GitWorkspace) and earlier.workspace.branch:
        yield f"--branch {earlier.workspace.branch}"


async def _is_granted(site: Site, workspace: Workspace) -> bool:
    asked = site.grant.get("workspace")
    own = await choose_workspace(
        None if asked is None else str(asked),
        cwd=Path.cwd(),
        fleet=bool(site.engine.settings.redis_url),
        branch=None,
        writes=False,
    )
    return own is not None and (own.kind, own.address) == (workspace.kind, workspace.address)
