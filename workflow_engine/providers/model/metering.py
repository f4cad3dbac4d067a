"""What a response used and cost. It is never taken to be free, or no budget would run out."""

from decimal import Decimal

from pydantic_ai import ModelResponse
from pydantic_core import to_json

from workflow_engine.core.results import Usage
from workflow_engine.providers.prices import prices_of
from workflow_engine.providers.protocol import Demand


def max_tokens_in(content: object) -> int:
    return len(to_json(content, serialize_unknown=True))  # No token is shorter than a byte.


def usage_of(response: ModelResponse, demand: Demand) -> Usage:
    used = response.usage
    if used.total_tokens:
        read, written = used.input_tokens, used.output_tokens
        cost = None if demand.model.prices else _vendors_cost(response)
    else:
        read, written = demand.input_tokens(), max_tokens_in(response.parts)
        written, cost = min(written, demand.output_tokens), None
    if cost is None and (prices := prices_of(demand.model)):
        cost = Decimal(prices.cost(read, written))
    used.cost = cost  # Or pydantic-ai would look it up again.
    dollars = None if cost is None else float(cost)
    return Usage(input_tokens=read, output_tokens=written, cost_usd=dollars)


def _vendors_cost(response: ModelResponse) -> Decimal | None:
    """Returns the cost with caching, or None if the model that the response names is unknown."""
    if response.usage.cost is not None:
        return response.usage.cost
    try:
        return response.cost().total_price
    except (LookupError, ValueError):
        return None
