"""What a run did not have to pay."""

from typing import Self

from pydantic import computed_field

from workflow_engine.core.models import JsonModel
from workflow_engine.core.results import Usage


class Savings(JsonModel):
    """An amount in US dollars is None if it did not apply, or no price is known."""

    prompt_cache_usd: float | None = None
    """It is negative if the vendor's cache was written for too few reads."""
    reuse_usd: float | None = None
    reuse_tokens: int = 0
    answer_cache_usd: float | None = None
    batch_usd: float | None = None

    @classmethod
    def of(cls, usage: Usage, reused: Usage) -> Self:
        return cls(
            prompt_cache_usd=usage.prompt_cache_saved_usd,
            reuse_usd=reused.cost_usd,
            reuse_tokens=reused.input_tokens + reused.output_tokens,
            answer_cache_usd=usage.answer_cache_saved_usd,
            batch_usd=usage.batch_saved_usd,
        )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        """Every saving in words, or nothing if there is none."""
        amounts = {
            "the vendor's cache": self.prompt_cache_usd,
            "reuse": self.reuse_usd,
            "--cache": self.answer_cache_usd,
            "--batch": self.batch_usd,
        }
        parts = [
            f"{'-' * (usd < 0)}${abs(usd):,.4f} by {means}" for means, usd in amounts.items() if usd
        ]
        if self.reuse_tokens and self.reuse_usd is None:
            parts.append(f"{self.reuse_tokens:,} tokens by reuse")
        return ", ".join(parts)
