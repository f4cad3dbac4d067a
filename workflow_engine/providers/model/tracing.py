"""Spans for a conversation's requests and tools, from pydantic-ai's instrumentation.

An instrumented agent would also make a span of each of its own runs, of which a call has several,
and would count a wait for a limit or a pause as a failed request. So its parts are used singly.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from opentelemetry.trace import TracerProvider
from pydantic_ai import ModelMessage, ModelResponse, ModelSettings, RunContext
from pydantic_ai.capabilities import AbstractCapability, Instrumentation
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.instrumented import InstrumentationSettings, InstrumentedModel
from pydantic_ai.models.wrapper import WrapperModel

from workflow_engine.machine.otel import captures_content

Send = Callable[[list[ModelMessage], Any, ModelRequestParameters], Awaitable[ModelResponse]]


def traced(send: Send, model: Model, provider: TracerProvider | None) -> Send:
    """Returns `send`, which makes one request to `model`, with a span around it."""
    if provider is None:
        return send
    return InstrumentedModel(_SentBy(model, send), _settings(provider)).request


def tool_spans(provider: TracerProvider | None) -> list[AbstractCapability[None]]:
    return [_ToolSpans(Instrumentation(_settings(provider)))] if provider else []


class _SentBy(WrapperModel):
    def __init__(self, model: Model, send: Send) -> None:
        super().__init__(model)
        self._send = send

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        return await self._send(messages, model_settings, model_request_parameters)


@dataclass
class _ToolSpans(AbstractCapability[None]):
    instrumentation: Instrumentation

    async def wrap_tool_execute(self, ctx: RunContext[None], **tool_call: Any) -> Any:
        return await self.instrumentation.wrap_tool_execute(ctx, **tool_call)


@cache
def _settings(provider: TracerProvider) -> InstrumentationSettings:
    return InstrumentationSettings(
        tracer_provider=provider,
        include_content=captures_content(),
        include_binary_content=False,
        include_message_history=False,  # or a call's spans would grow with the square of its turns
        include_model_request_parameters=False,
    )
