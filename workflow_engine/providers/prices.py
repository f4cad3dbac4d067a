"""What a model's tokens cost, known before a request is sent."""

from functools import lru_cache

lazy from genai_prices import Usage, calc_price

from workflow_engine.core.model_settings import ModelAlias, Prices
from workflow_engine.providers.models import is_local

_MILLION = 1_000_000
_SIZE_STEP = 8000  # Vendors' tiers begin at multiples of this, such as 128,000 and 200,000.


def prices_of(alias: ModelAlias, input_tokens: int = _MILLION) -> Prices | None:
    """Returns the prices for a request of this size. Some vendors charge more for a long one."""
    if is_local(alias.id):
        return alias.prices or Prices(input=0, output=0)
    return alias.prices or _listed_prices(alias.id, (input_tokens // _SIZE_STEP + 1) * _SIZE_STEP)


@lru_cache(maxsize=1024)
def _listed_prices(model_id: str, size: int) -> Prices | None:
    vendor, _, name = model_id.partition(":")
    usages = [
        Usage(input_tokens=size, output_tokens=_MILLION),
        Usage(input_tokens=size, cache_read_tokens=size),
        Usage(input_tokens=size, cache_write_tokens=size),
        Usage(input_tokens=size, cache_write_tokens=size, cache_write_1h_tokens=size),
    ]
    try:
        costs = [calc_price(usage, name, provider_id=vendor) for usage in usages]
    except LookupError:
        return None
    fresh, read, written, written_1h = (float(c.input_price) * _MILLION / size for c in costs)
    return Prices(
        input=fresh,
        output=float(costs[0].output_price),
        cache_read=read,
        cache_write=written,
        cache_write_1h=written_1h,
    )
