"""Which rate limit a model's requests count against."""

import hashlib
import math

from workflow_engine.core.model_settings import ModelAlias
from workflow_engine.core.settings import Settings
from workflow_engine.store.rate_limits import ModelLimit


def rate_limit_of(settings: Settings, alias: ModelAlias) -> ModelLimit:
    """Returns the strictest limits of all the aliases of this model at this endpoint."""
    address = _address(alias)
    aliases = [alias, *(other for other in settings.models.values() if _address(other) == address)]
    return ModelLimit(
        id=hashlib.sha256(address.encode()).hexdigest()[:16],
        name=alias.id,
        max_concurrent=min(filter(None, (a.max_concurrent for a in aliases)), default=0),
        gap_ms=60_000 / min(a.requests_per_minute or math.inf for a in aliases),
        has_fallback=bool(alias.fallback),
    )


def _address(alias: ModelAlias) -> str:
    """`openai:x` and `openai-chat:x` are one model, reached by two routes."""
    vendor, _, name = alias.id.partition(":")
    vendor = vendor.removesuffix("-chat").removesuffix("-responses")
    return f"{vendor}:{name} {(alias.base_url or '').rstrip('/')}"
