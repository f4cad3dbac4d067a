"""What a model's name means and what its tokens cost.

This is light to import, so that names can be checked before a run exists.
"""

import re
from functools import cache

from workflow_engine.core.calls import Call
from workflow_engine.core.settings import ModelAlias, Prices, Settings

_MODEL_ID = re.compile(r"[a-z][\w/-]*:\S+")
CLAUDE_FAMILIES = frozenset({"sonnet", "opus", "haiku", "fable"})
# Other names before a colon can be part of a model's own name, as in Ollama's `mistral:7b`.
_VENDORS = frozenset(
    {"anthropic", "azure", "bedrock", "google", "groq", "ollama", "openai", "openrouter", "xai"}
)

_MILLION = 1_000_000


def is_local(name: str) -> bool:
    return name == "local" or (name.startswith("local:") and name != "local:")


def resolve_model(settings: Settings, name: str, vendor: str | None = None) -> ModelAlias:
    """Returns the alias with that name, or else one whose id is the name, after any vendor."""
    if name in settings.models:
        return settings.models[name]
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


def prices_of(alias: ModelAlias) -> Prices | None:
    if is_local(alias.id):
        return alias.prices or Prices(input=0, output=0)
    return alias.prices or _listed_prices(alias.id)


@cache
def _listed_prices(model_id: str) -> Prices | None:
    from genai_prices import Usage, calc_price  # Slow to import, and a client seldom needs it.

    vendor, _, name = model_id.partition(":")
    # So long a request falls in the dearest tier, and writing to the cache is the dearest input.
    usages = [
        Usage(input_tokens=_MILLION, output_tokens=_MILLION, cache_write_tokens=written)
        for written in (0, _MILLION)
    ]
    try:
        costs = [calc_price(usage, name, provider_id=vendor) for usage in usages]
    except LookupError:
        return None
    dearest_input = max(cost.input_price for cost in costs)
    return Prices(input=float(dearest_input), output=float(costs[0].output_price))
