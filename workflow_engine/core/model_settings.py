"""The `[models.*]` tables of wfe.toml."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, model_validator

from workflow_engine.core.limits import Count
from workflow_engine.core.models import NonEmpty, SettingsTable
from workflow_engine.core.results import Usage

OutputMode = Literal["tool", "native", "prompted"]
"""How a model is asked for JSON: as a tool call, as a response format, or in words alone."""
_Price = Annotated[float, Field(ge=0, le=1e6)]
_ANTHROPIC_CACHE_RATES = {"cache_read": 0.1, "cache_write": 1.25, "cache_write_1h": 2}
_BATCH_RATE = 0.5


class Prices(SettingsTable):
    """US dollars for a million tokens."""

    input: _Price
    output: _Price
    cache_read: _Price | None = None
    cache_write: _Price | None = None
    cache_write_1h: _Price | None = None

    def cost(self, input_tokens: int, output_tokens: int) -> float:
        """Returns the cost if all the input is written to the vendor's usual cache, or none is."""
        dearest_input = max(self.input, self.cache_write or 0)
        return (input_tokens * dearest_input + output_tokens * self.output) / 1e6

    def in_a_batch(self) -> Prices:
        """Returns what the vendors charge in a batch, where cache entries are kept for an hour."""
        prices = self.model_dump() | {"cache_write": self.cache_write_1h or self.cache_write}
        return Prices(**{name: price and price * _BATCH_RATE for name, price in prices.items()})

    def cost_of(self, usage: Usage, cache_write_1h_tokens: int = 0) -> float:
        """Returns the cost of `usage`, of whose cache writes some may be kept for an hour."""
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        write_1h = write if self.cache_write_1h is None else self.cache_write_1h
        fresh = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        return (
            fresh * self.input
            + usage.cache_read_tokens * read
            + usage.cache_write_tokens * write
            + cache_write_1h_tokens * (write_1h - write)
            + usage.output_tokens * self.output
        ) / 1e6


class ModelAlias(SettingsTable):
    id: NonEmpty
    base_url: Annotated[str, Field(pattern=r"^https?://[^/\s]")] | None = None
    api_key_env: NonEmpty | None = None
    max_output_tokens: Count | None = None
    max_retries: NonNegativeInt = 6
    """How often a request is sent again that fails while others succeed."""
    max_concurrent: Count | None = None
    requests_per_minute: float | None = Field(None, ge=1e-6, le=1e12)
    """This and `max_concurrent` hold across the fleet."""
    output_mode: OutputMode | None = None
    tools: bool = True
    prices: Prices | None = None
    fallback: tuple[NonEmpty, ...] = ()
    """The models to ask, in order, while this one has an outage or its quota is spent."""

    @model_validator(mode="before")
    @classmethod
    def _price_anthropics_cache(cls, table: Any) -> Any:
        """Fills in the cache's prices, which for Anthropic are fixed multiples of the input's."""
        match table:
            case {"id": str(model_id), "prices": {"input": int(price) | float(price)} as prices}:
                if model_id.startswith("anthropic:"):
                    rates = {key: rate * price for key, rate in _ANTHROPIC_CACHE_RATES.items()}
                    return table | {"prices": rates | prices}
        return table
