"""What a request may use, and what its response did use.

A response is never taken to be free, or no budget would run out.
"""

import math
from decimal import Decimal

from pydantic_ai import ModelMessage, ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.usage import RequestUsage
from pydantic_core import to_json

from workflow_engine.core.results import Usage
from workflow_engine.providers.prices import prices_of
from workflow_engine.providers.protocol import Demand


def max_tokens_in(content: object) -> int:
    # No token is shorter than a byte.
    return len(to_json(content, serialize_unknown=True, bytes_mode="base64"))


def max_input_tokens(messages: list[ModelMessage], parameters: ModelRequestParameters) -> int:
    """Returns the last count that the model gave, and a token for each byte added since."""
    everything = max_tokens_in([messages, parameters])
    for index, message in reversed(list(enumerate(messages))):
        if isinstance(message, ModelResponse) and message.usage.input_tokens:
            new = max_tokens_in([later.parts for later in messages[index + 1 :]])
            return min(message.usage.total_tokens + new, everything)  # It may have been shortened.
    return everything


def usage_of(response: ModelResponse, demand: Demand) -> Usage:
    used = response.usage
    if not used.total_tokens:
        written = min(max_tokens_in(response.parts), demand.output_tokens)
        used = RequestUsage(input_tokens=demand.input_tokens(), output_tokens=written)
    usage = Usage(
        input_tokens=used.input_tokens,
        output_tokens=used.output_tokens,
        cache_read_tokens=used.cache_read_tokens,
        cache_write_tokens=used.cache_write_tokens,
    )
    cost = None if demand.model.prices or used is not response.usage else _vendors_cost(response)
    if demand.is_batched and (prices := prices_of(demand.model, used.input_tokens)):
        live = prices.cost_of(usage, used.cache_write_1h_tokens)
        # The price list gives the live price for a model whose batch prices it lacks.
        if cost is None or math.isclose(cost, live):
            cost = Decimal(prices.in_a_batch().cost_of(usage))
        usage.batch_saved_usd = live - float(cost)
    elif cost is None and (prices := prices_of(demand.model, used.input_tokens)):
        cost = Decimal(prices.cost_of(usage, used.cache_write_1h_tokens))
    usage.prompt_cache_saved_usd = _saved_by_cache(usage, used.cache_write_1h_tokens, demand)
    response.usage.cost = cost  # Or pydantic-ai would look it up again.
    usage.cost_usd = None if cost is None else float(cost)
    return usage


def _saved_by_cache(usage: Usage, written_for_an_hour: int, demand: Demand) -> float | None:
    is_cached = usage.cache_read_tokens or usage.cache_write_tokens
    if not is_cached or not (prices := prices_of(demand.model, usage.input_tokens)):
        return None
    uncached = Usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    return prices.cost_of(uncached) - prices.cost_of(usage, written_for_an_hour)


def _vendors_cost(response: ModelResponse) -> Decimal | None:
    """Returns the cost with caching, or None if the model that the response names is unknown."""
    if response.usage.cost is not None:
        return response.usage.cost
    try:
        return response.cost().total_price
    except LookupError, ValueError:
        return None
