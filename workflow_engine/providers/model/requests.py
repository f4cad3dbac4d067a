"""The one way from an agent to its model. Every request, each retry too, goes through `_send`."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import cast

import msgspec
from pydantic_ai import (
    ModelAPIError,
    ModelHTTPError,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelSettings,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel

from workflow_engine.core.errors import budget_exceeded
from workflow_engine.providers.model.endpoints import Endpoint
from workflow_engine.providers.model.faults import blame, may_be_paid, setback_of
from workflow_engine.providers.model.metering import max_input_tokens, usage_of
from workflow_engine.providers.model.output_limits import TOO_FEW_TOKENS
from workflow_engine.providers.model.prefixes import SharedPrefix
from workflow_engine.providers.model.retries import gives_up, needs_probe, pause_before_retry
from workflow_engine.providers.model.streams import ResponseStream
from workflow_engine.providers.model.tracing import traced
from workflow_engine.providers.protocol import Assignment, Demand, ModelDownError

BY_FALLBACK = "by_fallback"
"""In the metadata of a response that came from another model than the call's own."""

# What a request first asks for under a tight cap. Thinking budgets must fit in the second.
_LIKELY_TOKENS = 4096
_LIKELY_TOKENS_WITH_EFFORT = 32_000
_PROBE_TOKENS = 16
_MAX_SECONDS_IN_SLOT = 2


@dataclass
class Request:
    endpoint: Endpoint
    messages: list[ModelMessage]
    settings: ModelSettings
    parameters: ModelRequestParameters
    demand: Demand
    has_fallback: bool
    granted_tokens: int = 0
    """How many the run's budget let it write when it was last sent."""


class Requests(WrapperModel):
    """Sends one attempt's requests to a model or its fallbacks, and retries and meters them."""

    def __init__(self, endpoint: Endpoint, assignment: Assignment) -> None:
        super().__init__(endpoint.model)
        self._endpoint = endpoint
        self._recorder = assignment.recorder
        self._prefix = SharedPrefix(assignment)
        self._stall_ms = assignment.call.stall_ms
        self._tracer_provider = assignment.tracer_provider

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        endpoint, fallbacks = self._endpoint, list(self._endpoint.fallbacks)
        # A fallback has its own defaults, so only what the caller changed goes to it.
        given = (model_settings or {}).items()
        changed = cast(ModelSettings, {k: v for k, v in given if endpoint.settings.get(k) != v})
        while True:
            request = _request(
                endpoint, messages, changed, model_request_parameters, bool(fallbacks)
            )
            await self._prepare(request)
            try:
                response = await self._send_until_whole(request)
                if endpoint is not self._endpoint:
                    response.metadata = (response.metadata or {}) | {BY_FALLBACK: True}
                return response
            except ModelAPIError as error:
                blame(error, endpoint)
                raise
            except ModelDownError as error:
                with self._recorder.untimed():
                    endpoint = await fallbacks.pop(0)()
                self._recorder.note("retry", f"asking {endpoint.name}, since {error}")
                messages = endpoint.model.prepare_messages(messages, model_request_parameters)

    async def _prepare(self, request: Request) -> None:
        request.messages, request.settings = await self._prefix.mark(
            request.endpoint, request.messages, request.settings, request.parameters
        )

    async def _send_until_whole(self, request: Request) -> ModelResponse:
        """Asks again with more room for a response that only its reservation has cut off."""
        while True:
            response = await self._send_until_taken(request)
            demand, tokens = request.demand, request.granted_tokens
            if response.finish_reason != "length" or tokens >= demand.output_tokens:
                return response
            if tokens < (demand.likely_output_tokens or demand.output_tokens):
                self._recorder.note("assistant", response.text or "")
                raise budget_exceeded()
            if response.usage.output_tokens < tokens // 2:  # So it was the context that ran out.
                return response
            self._recorder.note("retry", f"sending again with room for more than {tokens:,} tokens")
            more = min(4 * tokens, demand.output_tokens)
            request.demand = replace(demand, likely_output_tokens=more)

    async def _send_until_taken(self, request: Request) -> ModelResponse:
        while True:
            try:
                return await self._send(request)
            except ModelAPIError as error:
                if not (_lower_limit(request, error) or await self._waited_out(request, error)):
                    raise

    async def _waited_out(self, request: Request, error: ModelAPIError) -> bool:
        """Waits until a request that failed may be sent again. Returns False if it may not be."""
        endpoint, setback = request.endpoint, setback_of(error, request.endpoint)
        if setback is None or (setback.kind == "quota" and not request.has_fallback):
            return False
        if setback.is_lost:
            self._recorder.note("engine", "A response was lost. It may have been paid for.")
        standing = await self._recorder.report_setback(setback, request.demand)
        reason = f"{endpoint.name} failed ({setback.cause})"
        if request.has_fallback and not standing.was_reached:
            raise ModelDownError(reason) from None
        if gives_up(setback, standing, endpoint):
            return False
        self._recorder.note("retry", f"sending again after: {setback.cause}")
        if needs_probe(setback, standing, endpoint):
            await self._probe(request)
        if (pause := pause_before_retry(setback, standing)) > _MAX_SECONDS_IN_SLOT:
            await self._recorder.park(reason, pause, is_timed=True)
        else:
            await asyncio.sleep(pause)
        return True

    async def _probe(self, failed: Request) -> None:
        """Sends a tiny request. Its success shows that the fault lies with the one that failed."""
        messages: list[ModelMessage] = [ModelRequest.user_text_prompt("Say OK.")]
        settings = ModelSettings(max_tokens=_PROBE_TOKENS)
        probe = _request(failed.endpoint, messages, settings, ModelRequestParameters(), False)
        probe.demand = replace(probe.demand, is_probe=True)
        with suppress(ModelAPIError):
            await self._send(probe)

    async def _send(self, request: Request) -> ModelResponse:
        """Sends one request, within the run's budget and the model's limits."""
        endpoint = request.endpoint
        stall_seconds = self._stall_ms / 1000 if self._stall_ms else endpoint.stall_seconds
        stream = ResponseStream(endpoint.model, stall_seconds, self._prefix.on_response_begun)
        send = traced(stream.read, endpoint.model, self._tracer_provider)

        def is_free(error: Exception) -> bool:
            return isinstance(error, ModelAPIError) and not (may_be_paid(error) or stream.received)

        async with self._recorder.permit(replace(request.demand, is_free=is_free)) as tokens:
            request.granted_tokens = tokens
            try:
                response = await send(
                    request.messages, limited(request, tokens), request.parameters
                )
            except ModelAPIError as error:
                if (part := stream.received) and part.usage.total_tokens:
                    self._spend(request, part)
                if is_refused_for_its_budget(request, error):
                    raise budget_exceeded() from None
                raise
            self._spend(request, response)
        if not response.usage.total_tokens:
            self._recorder.note("engine", "A response gave no usage. Its bytes count as tokens.")
        return response

    def _spend(self, request: Request, response: ModelResponse) -> None:
        demand = replace(request.demand, output_tokens=request.granted_tokens)
        self._recorder.spend(request.endpoint.name, usage_of(response, demand))


def _request(
    endpoint: Endpoint,
    messages: list[ModelMessage],
    changed: ModelSettings,
    parameters: ModelRequestParameters,
    has_fallback: bool,
) -> Request:
    limit = endpoint.output_limit.tokens
    likely = _LIKELY_TOKENS_WITH_EFFORT if changed.get("thinking") else _LIKELY_TOKENS
    # A model that has written a long response may well write another.
    written = [m.usage.output_tokens for m in messages if isinstance(m, ModelResponse)]
    likely = max(likely, 2 * max(written, default=0))
    tokens = min(changed.get("max_tokens", limit), limit)
    demand = Demand(
        model=endpoint.alias,
        rate_limit=msgspec.structs.replace(endpoint.rate_limit, has_fallback=has_fallback),
        output_tokens=tokens,
        likely_output_tokens=None if endpoint.alias.max_output_tokens else min(likely, tokens),
        input_tokens=lambda: max_input_tokens(messages, parameters),
    )
    return Request(
        endpoint, messages, endpoint.settings | changed, parameters, demand, has_fallback
    )


def limited(request: Request, tokens: int) -> ModelSettings:
    settings, limit = request.settings | {"max_tokens": tokens}, request.endpoint.output_limit
    if tokens == limit.tokens and not limit.is_sent:
        del settings["max_tokens"]
    return settings


def _lower_limit(request: Request, error: ModelAPIError) -> bool:
    """Returns whether the request was refused for its output limit, and now has a lower one."""
    if fewer := request.endpoint.output_limit.lowered(error, request.granted_tokens):
        likely = request.demand.likely_output_tokens
        request.demand = replace(
            request.demand, output_tokens=fewer, likely_output_tokens=likely and min(likely, fewer)
        )
    return bool(fewer)


def is_refused_for_its_budget(request: Request, error: ModelAPIError) -> bool:
    tokens = request.granted_tokens
    is_squeezed = tokens < request.demand.output_tokens and tokens <= TOO_FEW_TOKENS
    return is_squeezed and isinstance(error, ModelHTTPError) and error.status_code == 400
