"""The one way from an agent to its model. Every request, each retry too, goes through `_send`."""

import asyncio
from decimal import Decimal

from pydantic_ai import ModelAPIError, ModelHTTPError, ModelMessage, ModelResponse, ModelSettings
from pydantic_ai.exceptions import ModelRateLimitError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_core import to_json

from workflow_engine.core.errors import budget_exceeded
from workflow_engine.core.provider_settings import Prices
from workflow_engine.core.usage import Usage
from workflow_engine.providers.model.endpoints import Endpoint
from workflow_engine.providers.model.faults import pause_before_retry
from workflow_engine.providers.model.shapes import Shape
from workflow_engine.providers.model.transcript import Transcript
from workflow_engine.providers.protocol import Demand, Recorder

_FEWEST_TOKENS = 1024  # Vendors refuse a request that leaves less room, some at 16 and some here.


class Unfinished(Exception):
    """The model stopped before the end of its answer, which pydantic-ai would let pass."""


class Requests(WrapperModel):
    """An endpoint's model, for one attempt."""

    def __init__(self, endpoint: Endpoint, recorder: Recorder, shape: Shape | None) -> None:
        super().__init__(endpoint.model)
        self._endpoint = endpoint
        self._recorder = recorder
        self._shape = shape
        self.transcript = Transcript(recorder)

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        parameters = model_request_parameters
        if self._shape:
            parameters = self._shape.ask(parameters, self.system)
        settings = self._endpoint.settings | (model_settings or {})
        self.transcript.sending(messages)
        response = await self._send_until_taken(messages, settings, parameters)
        self.transcript.received(response, {tool.name for tool in parameters.output_tools})
        match response.finish_reason:
            case "length":
                raise Unfinished(
                    f"the answer was cut off; the model may write {settings['max_tokens']} tokens "
                    "(max_output_tokens), if its context has room"
                )
            case "content_filter":
                raise Unfinished("the answer was stopped by the vendor's content filter")
            case "error":
                raise Unfinished("the model stopped with an error")
        return response

    async def _send_until_taken(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
    ) -> ModelResponse:
        retries = 0
        while True:
            try:
                return await self._send(messages, settings, parameters)
            except ModelAPIError as error:
                pause = pause_before_retry(error, retries)
                if pause is None or retries == self._endpoint.alias.max_retries:
                    raise
                cause = self._endpoint.redact(error.message)
                if isinstance(error, ModelRateLimitError):
                    await self._recorder.slow_down(pause)
            self._recorder.note("retry", f"sending again in {pause:.1f} s after: {cause}")
            await asyncio.sleep(pause)
            retries += 1

    async def _send(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
    ) -> ModelResponse:
        """One request on the wire."""
        demand = Demand(
            model=self._endpoint.alias,
            output_tokens=settings["max_tokens"],
            # No token is shorter than a byte.
            input_tokens=lambda: len(to_json([messages, parameters], serialize_unknown=True)),
        )
        async with self._recorder.permit(demand) as tokens:
            is_squeezed = tokens < demand.output_tokens
            try:
                response = await self.wrapped.request(
                    messages, settings | {"max_tokens": tokens}, parameters
                )
            except ModelHTTPError as error:
                if is_squeezed and error.status_code == 400 and tokens < _FEWEST_TOKENS:
                    raise budget_exceeded() from None
                raise
            self._record(response)
        if is_squeezed and response.finish_reason == "length":
            raise budget_exceeded()
        return response

    def _record(self, response: ModelResponse) -> None:
        used = response.usage
        used.cost = _cost(response, self._endpoint.alias.prices)  # Else pydantic-ai looks again.
        usage = Usage(
            input_tokens=used.input_tokens,
            output_tokens=used.output_tokens,
            cost_usd=None if used.cost is None else float(used.cost),
        )
        self._recorder.spend(self._endpoint.name, usage)


def _cost(response: ModelResponse, prices: Prices | None) -> Decimal | None:
    used = response.usage
    if prices:
        dollars = used.input_tokens * prices.input + used.output_tokens * prices.output
        return Decimal(dollars) / 1_000_000
    if used.cost is not None:
        return used.cost
    try:
        return response.cost().total_price
    except (LookupError, ValueError):
        return None
