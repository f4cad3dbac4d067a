"""Lets a paused run go on."""

from workflow_engine.client.spec import resolve_config
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.options import StartOptions
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.settings import Settings
from workflow_engine.store.runs import RunStore

_FIXED_OPTIONS = ("args", "meta", "workspace", "workspaces", "workspaces_file", "branch")
_FIXED_FIELDS = (
    "provider",
    "model",
    "force_model",
    "pool",
    "rights",
    "dry_run",
    "cache",
    "batch",
    "pr",
    "webhook",
)
_CAPS = ("max_total_agents", "max_concurrent_agents")


async def unpause(
    runs: RunStore, settings: Settings, run_id: str, script: str | None, options: StartOptions
) -> None:
    """Takes the new budget and caps from `options`, and refuses any other change."""
    config = await runs.config(run_id)
    # What the run left to its workers' settings stays theirs.
    unset = {"model": None, "force_model": None, "provider": config.provider}
    asked = resolve_config(settings.model_copy(update=unset), options, config)
    changed = [
        *["script"] * (script is not None),
        *(name for name in _FIXED_OPTIONS if options.get(name) is not None),
        *(name for name in _FIXED_FIELDS if getattr(asked, name) != getattr(config, name)),
    ]
    if changed:
        raise invalid_argument(
            f"run {run_id} is paused, so only its budget and caps can change, and not its "
            f"{changed[0].replace('_', ' ')}; `wfe cancel {run_id}` first, which keeps its work"
        )
    going = (await runs.record(run_id)).going
    children = {child: _revised(await runs.config(child), asked) for child in going}
    revised = _revised(config, asked)
    # A revision adds to the ledger, which keeps a parent from being parked just as it may go on.
    is_revised = revised != config or config.repositories
    await runs.unpause(run_id, revised if is_revised else None, asked.pause_after, children)


def _revised(config: RunConfig, asked: RunConfig) -> RunConfig:
    limits = config.limits.model_copy(update={name: getattr(asked.limits, name) for name in _CAPS})
    return config.model_copy(
        update={"budget": asked.budget, "max_cost": asked.max_cost, "limits": limits}
    )
