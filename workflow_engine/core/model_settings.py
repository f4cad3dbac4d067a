"""The `[models.*]` tables of wfe.toml."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from workflow_engine.core.limits import Count
from workflow_engine.core.models import NonEmpty, SettingsTable

OutputMode = Literal["tool", "native", "prompted"]
"""How a model is asked for JSON: as a tool call, as a response format, or in words alone."""


class Prices(SettingsTable):
    """US dollars for a million tokens."""

    input: float = Field(ge=0, le=1e6)
    output: float = Field(ge=0, le=1e6)

    def cost(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


class ModelAlias(SettingsTable):
    id: NonEmpty
    base_url: Annotated[str, Field(pattern=r"^https?://[^/\s]")] | None = None
    api_key_env: NonEmpty | None = None
    max_output_tokens: Count | None = None
    max_retries: NonNegativeInt = 6
    """How often a request that was turned away is sent again."""
    max_concurrent: Count | None = None
    requests_per_minute: float | None = Field(None, ge=1e-6, le=1e12)
    """This and `max_concurrent` hold across the fleet."""
    output_mode: OutputMode | None = None
    tools: bool = True
    prices: Prices | None = None
