"""Counts what a coding agent spends, from totals that may repeat, overlap or fall back."""

from workflow_engine.core.provider_settings import Prices
from workflow_engine.core.usage import Usage
from workflow_engine.providers.protocol import Recorder


class Meter:
    def __init__(self, recorder: Recorder, model: str | None, prices: Prices | None) -> None:
        self.model = model
        self.total = Usage()
        self._recorder = recorder
        self._prices = prices

    def add(self, usage: Usage) -> None:
        self.raise_to(self.total + usage)

    def raise_to(self, total: Usage) -> None:
        """Records the part of `total` that is new. An alias's prices overrule its cost."""
        new = Usage(
            input_tokens=max(total.input_tokens - self.total.input_tokens, 0),
            output_tokens=max(total.output_tokens - self.total.output_tokens, 0),
        )
        if self._prices:
            new.cost_usd = self._prices.cost(new.input_tokens, new.output_tokens)
        elif total.cost_usd is not None:
            new.cost_usd = max(total.cost_usd - (self.total.cost_usd or 0), 0)
        if new.input_tokens or new.output_tokens or new.cost_usd:
            self.total += new
            self._recorder.spend(self.model, new)
