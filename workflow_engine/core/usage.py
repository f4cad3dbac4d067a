"""Tokens and money."""

from workflow_engine.core.models import JsonModel


class Usage(JsonModel):
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """None where no price is known."""

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost_usd=sum(costs) if costs else None,
        )

    def __str__(self) -> str:
        """Empty if nothing was used."""
        if not (self.input_tokens or self.output_tokens):
            return ""
        cost = "" if self.cost_usd is None else f", ${self.cost_usd:,.4f}"
        return f"{self.input_tokens:,} tokens in, {self.output_tokens:,} out{cost}"
