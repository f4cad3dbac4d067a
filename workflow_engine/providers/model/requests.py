"""The one way from an agent to its model. Every request, each retry too, goes through `_send`."""

import asyncio
from dataclasses import replace

from pydantic_ai import ModelAPIError, ModelHTTPError, ModelMessage, ModelResponse, ModelSettings
from pydantic_ai.exceptions import ModelRateLimitError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel

from workflow_engine.core.errors import budget_exceeded
from workflow_engine.providers.model.endpoints import Endpoint
from workflow_engine.providers.model.faults import may_be_paid, pause_before_retry
from workflow_engine.providers.model.metering import max_tokens_in, usage_of
from workflow_engine.providers.protocol import Assignment, Demand

_TOO_FEW_TOKENS = 1024  # Vendors refuse a request with little room, some below 16 and some here.
_MAX_LOST = 3  # Each may be paid for, and a gateway loses a slow request's response every time.


class Requests(WrapperModel):
    """Sends one attempt's requests to an endpoint's model, and retries and meters them."""

    def __init__(self, endpoint: Endpoint, assignment: Assignment) -> None:
        super().__init__(endpoint.model)
        self._endpoint = endpoint
        self._recorder = assignment.recorder

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        settings = self._endpoint.settings | (model_settings or {})
        return await self._send_until_taken(messages, settings, model_request_parameters)

    async def _send_until_taken(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
    ) -> ModelResponse:
        retries = lost = 0
        while True:
            try:
                return await self._send(messages, settings, parameters)
            except ModelAPIError as error:
                cause = self._endpoint.redact(error.message)
                if may_be_paid(error):
                    lost += 1
                    self._recorder.note("engine", "A response was lost. It may have been paid for.")
                pause = pause_before_retry(error, retries)
                is_last = retries == self._endpoint.alias.max_retries or lost == _MAX_LOST
                if pause is None or is_last:
                    raise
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
        """Sends one request, within the run's budget."""
        demand = Demand(
            model=self._endpoint.alias,
            output_tokens=settings["max_tokens"],
            input_tokens=lambda: max_tokens_in([messages, parameters]),
            is_free=lambda error: isinstance(error, ModelAPIError) and not may_be_paid(error),
        )
        async with self._recorder.permit(demand) as tokens:
            is_squeezed = tokens < demand.output_tokens
            try:
                response = await self.wrapped.request(
                    messages, settings | {"max_tokens": tokens}, parameters
                )
            except ModelHTTPError as error:
                if is_squeezed and error.status_code == 400 and tokens <= _TOO_FEW_TOKENS:
                    raise budget_exceeded() from None
                raise
            usage = usage_of(response, replace(demand, output_tokens=tokens))
            self._recorder.spend(self._endpoint.name, usage)
        if not response.usage.total_tokens:
            self._recorder.note("engine", "A response gave no usage. Its bytes count as tokens.")
        if is_squeezed and response.finish_reason == "length":
            self._recorder.note("assistant", response.text or "")
            raise budget_exceeded()
        return response
