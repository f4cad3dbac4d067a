"""Lets a paused run go on."""

from workflow_engine.client.spec import resolve_config
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.options import StartOptions
from workflow_engine.core.settings import Settings
from workflow_engine.store.runs import RunStore

_FIXED_OPTIONS = ("args", "meta", "workspace", "branch")
_FIXED_FIELDS = (
    "provider",
    "model",
    "force_model",
    "pool",
    "rights",
    "dry_run",
    "cache",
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
    limits = config.limits.model_copy(update={name: getattr(asked.limits, name) for name in _CAPS})
    revised = config.model_copy(
        update={"budget": asked.budget, "max_cost": asked.max_cost, "limits": limits}
    )
    await runs.unpause(run_id, revised if revised != config else None, asked.pause_after)
