"""Sends one request as a stream, and returns its response only if that is whole."""

import asyncio
from collections.abc import Awaitable, Callable

from pydantic_ai import ModelMessage, ModelResponse, ModelSettings
from pydantic_ai.exceptions import (
    ModelConnectionError,
    ModelEmptyResponseError,
    ModelServerError,
    ModelTimeoutError,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse

from workflow_engine.providers.model.http import keeping_unstreamed_reply

# How DeepSeek, OpenRouter, Z.ai and vLLM end a response that the server could not finish.
_SERVER_GAVE_UP = ("insufficient_system_resource", "error", "network_error", "abort")


class ResponseStream:
    """One request. A response that is silent for `stall_seconds` is dropped."""

    def __init__(
        self, model: Model, stall_seconds: float | None, on_begun: Callable[[], Awaitable[None]]
    ) -> None:
        self._on_begun = on_begun
        self._model = model
        self._stall_seconds = stall_seconds
        self._stream: StreamedResponse | None = None

    @property
    def received(self) -> ModelResponse | None:
        """Returns what has arrived so far, or None if the response never began."""
        return self._stream.get() if self._stream else None

    async def read(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
    ) -> ModelResponse:
        with keeping_unstreamed_reply() as kept:
            try:
                response = await self._read_events(messages, settings, parameters)
            except ModelEmptyResponseError:
                if not kept:
                    raise
                # The server ignored `stream`. This reads the reply that it gave, and sends nothing.
                response = await self._model.request(messages, settings, parameters)
                await self._on_begun()
        self._check_ending(response)
        return response

    async def _read_events(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
    ) -> ModelResponse:
        seconds, clock = self._stall_seconds, asyncio.get_running_loop().time
        stall = asyncio.timeout(seconds)
        try:
            async with stall, self._model.request_stream(messages, settings, parameters) as stream:
                self._stream = stream
                await self._on_begun()
                async for _ in stream:
                    if seconds and not stall.expired():
                        stall.reschedule(clock() + seconds)
        except TimeoutError:
            if not stall.expired():
                raise
            message = f"the response was silent for {seconds:g} s (stallMs)"
            raise ModelTimeoutError(self._model.model_name, message, phase="read") from None
        return stream.get()

    def _check_ending(self, response: ModelResponse) -> None:
        name = self._model.model_name
        reason = (response.provider_details or {}).get("finish_reason")
        if reason in _SERVER_GAVE_UP:
            raise ModelServerError(name, f"the server gave up on the response ({reason})")
        # pydantic-ai takes an OpenAI stream that simply stops for a finished one.
        has_ending = reason or response.usage.total_tokens
        if response.state == "incomplete" or not has_ending:
            raise ModelConnectionError(name, "the response broke off", phase="read")
