"""What a model's name can be. Light to import, so that names are checked before a run exists."""

import re

from workflow_engine.core.provider_settings import ModelAlias
from workflow_engine.core.settings import Settings

_MODEL_ID = re.compile(r"[a-z][\w/-]*:\S+")
CLAUDE_FAMILIES = frozenset({"sonnet", "opus", "haiku", "fable"})


def is_local(name: str) -> bool:
    return name == "local" or (name.startswith("local:") and name != "local:")


def resolve_model(settings: Settings, name: str, vendor: str | None = None) -> ModelAlias:
    """The alias of that name, or else the name as an id, with the vendor before it if given."""
    if name in settings.models:
        return settings.models[name]
    if vendor and not is_local(name) and not name.startswith(f"{vendor}:"):
        name = f"{vendor}:{name}"
    return ModelAlias(id=name)


def model_fault(settings: Settings, name: str, vendor: str | None = None) -> str | None:
    """Why `name` can be no model, or None if it may be one."""
    if name in CLAUDE_FAMILIES and name not in settings.models:
        return (
            f"model {name!r} is not defined; add it to wfe.toml as a table [models.{name}] "
            'with id = "anthropic:MODEL", or the id of any other model'
        )
    model_id = resolve_model(settings, name, vendor).id if name else name
    if is_local(model_id) or _MODEL_ID.fullmatch(model_id):
        return None
    if name in settings.models:
        return f'[models.{name}] has the id {model_id!r}; write it as "vendor:model" or "local"'
    aliases = f" ({', '.join(sorted(settings.models))})" if settings.models else ""
    return f'unknown model {name!r}; use an alias from wfe.toml{aliases}, "vendor:model" or "local"'
