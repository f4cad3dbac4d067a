"""What a model's name means.

This is light to import, so that names can be checked before a run exists.
"""

import re

from workflow_engine.core.calls import Call
from workflow_engine.core.model_settings import ModelAlias
from workflow_engine.core.settings import Settings
from workflow_engine.core.workers import NEWEST_CLAUDE

_MODEL_ID = re.compile(r"[a-z][\w/-]*:\S+")
CLAUDE_FAMILIES = frozenset(NEWEST_CLAUDE)
# Other names before a colon can be part of a model's own name, as in Ollama's `mistral:7b`.
_VENDORS = frozenset(
    {"anthropic", "azure", "bedrock", "google", "groq", "ollama", "openai", "openrouter", "xai"}
)
_WITH_BATCHES = ("anthropic:", "google:", "openai:", "openai-responses:")


def is_local(name: str) -> bool:
    return name == "local" or (name.startswith("local:") and name != "local:")


def has_batches(model_id: str) -> bool:
    return model_id.startswith(_WITH_BATCHES)


def batch_fault(model_id: str) -> str:
    return (
        f"--batch cannot be used with {model_id}, which has no batch API; leave it out, or use a "
        "model whose id starts with anthropic:, openai: or google:"
    )


def resolve_model(settings: Settings, name: str, vendor: str | None = None) -> ModelAlias:
    """Returns the alias with that name, or else one whose id is the name, after any vendor."""
    if name in settings.models:
        return settings.models[name]
    model_id, _, beside = name.partition("@")
    if (alias := settings.models.get(beside)) and _is_claude(model_id) and _is_claude(alias.id):
        # It shares the endpoint and its key, but not what describes the alias's own model.
        return alias.model_copy(update={"id": model_id, "prices": None, "max_output_tokens": None})
    if vendor and not (is_local(name) or _is_by(name, vendor) or _starts_with_vendor(name)):
        name = f"{vendor}:{name}"
    return ModelAlias(id=name)


def vendor_fault(settings: Settings, name: str, call: Call) -> str | None:
    """Returns why the call's `provider` does not go with the model `name`, or None if it does."""
    if not call.provider:
        return None
    # An id that the call did not choose is complete, so its `provider` cannot go before it.
    is_complete = call.model is None and _MODEL_ID.fullmatch(name)
    model_id = resolve_model(settings, name, None if is_complete else call.provider).id
    if _is_by(model_id, call.provider):
        return None
    return (
        f"the call's provider is {call.provider!r}, but its model is {model_id!r}; `provider` "
        "names a model's vendor, so leave it out or give a `model` of that vendor"
    )


def _is_claude(model_id: str) -> bool:
    return model_id.startswith("anthropic:claude-")


def _is_by(model_id: str, vendor: str) -> bool:
    """`openai` also covers the ids that start with `openai-chat:`."""
    prefix, colon, _ = model_id.partition(":")
    if is_local(model_id):
        return vendor == "local"
    return bool(colon) and vendor in (prefix, prefix.partition("-")[0])


def _starts_with_vendor(name: str) -> bool:
    return any(_is_by(name, vendor) for vendor in _VENDORS) and "/" not in name.partition(":")[0]


def model_fault(settings: Settings, name: str, vendor: str | None = None) -> str | None:
    """Returns why `name` cannot be a model, or None if it may be one."""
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
