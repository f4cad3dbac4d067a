"""Tokens and money."""

from collections.abc import Iterable

from workflow_engine.core.models import JsonModel

_MAX_AMOUNT = 10**9


class Usage(JsonModel):
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """None where no price is known."""

    @classmethod
    def total(cls, usages: Iterable["Usage"]) -> "Usage":
        usages = list(usages)
        costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
        return cls(
            input_tokens=sum(usage.input_tokens for usage in usages),
            output_tokens=sum(usage.output_tokens for usage in usages),
            cost_usd=sum(costs) if costs else None,
        )

    def bounded(self) -> "Usage":
        """Returns counts that can be stored and summed, whatever a server or a plug-in reports."""
        cost = self.cost_usd
        return Usage(
            input_tokens=min(max(self.input_tokens, 0), _MAX_AMOUNT),
            output_tokens=min(max(self.output_tokens, 0), _MAX_AMOUNT),
            cost_usd=min(cost, _MAX_AMOUNT) if cost is not None and cost >= 0 else None,
        )

    def __add__(self, other: "Usage") -> "Usage":
        return self.total([self, other])

    def __str__(self) -> str:
        """Empty if nothing was used."""
        if not (self.input_tokens or self.output_tokens):
            return ""
        cost = "" if self.cost_usd is None else f", ${self.cost_usd:,.4f}"
        return f"{self.input_tokens:,} tokens in, {self.output_tokens:,} out{cost}"
