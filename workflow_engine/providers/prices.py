"""What a model's tokens cost at most, known before a request is sent."""

from functools import cache

from workflow_engine.core.model_settings import ModelAlias, Prices
from workflow_engine.providers.models import is_local

_MILLION = 1_000_000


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
