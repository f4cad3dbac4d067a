"""What a server's owner grants to every run, and no model or request can widen."""

from collections.abc import Iterator

from workflow_engine.client.engine import BaseEngine
from workflow_engine.client.spec import resolve_config
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.options import StartOptions, check_options
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.workspaces import GitWorkspace


class NotGrantedError(WorkflowError):
    pass


async def default_config(engine: BaseEngine, defaults: StartOptions) -> RunConfig:
    options = defaults | StartOptions(meta={"name": "sample", "description": "Never run"})
    return (await engine.plan("agent('x')", **options)).config


async def resume_options(
    engine: BaseEngine, run_id: str, defaults: StartOptions, *, has_script: bool
) -> StartOptions:
    """Returns the options for resuming a run through a server, or refuses.

    A resumed run inherits its config, which may hold more than the server grants. Narrowing its
    rights would pay again for every call, and changing its provider could run as commands what was
    written for a model.
    """
    run_id = await engine.store.runs.resolve(run_id)
    if not has_script:
        run_id = (await engine.store.runs.newest_successor(run_id)).run_id
    earlier = await engine.store.runs.config(run_id)
    granted = await default_config(engine, defaults)
    options = defaults | StartOptions(
        allow=None,
        workspace=None,
        branch=None,
        max_total_agents=granted.limits.max_total_agents,
        max_concurrent_agents=granted.limits.max_concurrent_agents,
    )
    limits = resolve_config(engine.settings, check_options(options), earlier).limits
    higher = (
        f"a higher {name}" for name, limit in granted.limits if 0 < limit < getattr(limits, name)
    )
    if excess := [*_excess(earlier, granted, engine.settings.provider), *higher]:
        raise NotGrantedError(
            ErrorCode.INVALID_ARGUMENT,
            f"run {run_id} has {', '.join(excess)}, which is not granted here; "
            f"start afresh, or have its owner run `wfe resume {run_id}`",
        )
    return options


def _excess(earlier: RunConfig, granted: RunConfig, usual_provider: str) -> Iterator[str]:
    if (provider := earlier.provider or usual_provider) != (granted.provider or usual_provider):
        yield f"--provider {provider}"
    for term in ("model", "force_model", "pool"):
        if (value := getattr(earlier, term)) not in (None, getattr(granted, term)):
            yield f"--{term.replace('_', '-')} {value}"
    if rights := sorted({*earlier.rights} - {*granted.rights}):
        yield f"--allow {','.join(rights)}"
    if earlier.repositories:
        yield "a list of workspaces"
    if earlier.workspace and _place(earlier) != _place(granted):
        branch = earlier.workspace.branch if isinstance(earlier.workspace, GitWorkspace) else None
        yield f"--workspace {earlier.workspace.address}" + (f" --branch {branch}" if branch else "")


def _place(config: RunConfig) -> object:
    return config.workspace and config.workspace.model_dump(
        exclude={"base", "writable", "branches", "local_path", "conflict"}
    )
