"""Has a vendor cache the prefix that a call shares with others of its run.

The run's driver finds the prefix. Here it gets its breakpoint, and the call waits if a sibling is
writing it just now.
"""

import hashlib
from dataclasses import replace
from typing import Literal

from pydantic_ai import (
    CachePoint,
    ModelMessage,
    ModelRequest,
    ModelSettings,
    UserContent,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import CacheConfig
from pydantic_core import to_json

from workflow_engine.providers.model.endpoints import Endpoint
from workflow_engine.providers.protocol import Assignment

_LONG_PREAMBLE = 8000
"""Tools and a system prompt of this many bytes are worth a wait, even with no shared prompt."""


class SharedPrefix:
    def __init__(self, assignment: Assignment) -> None:
        self._recorder = assignment.recorder
        self._prompt = assignment.call.prompt
        self._length = assignment.call.shared_prefix
        self.writing: str | None = None
        """The prefix that the request just marked is the first to write, if there is one."""

    async def mark(
        self,
        endpoint: Endpoint,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
        ttl: Literal["5m", "1h"] = "5m",
    ) -> tuple[list[ModelMessage], ModelSettings]:
        """Returns the messages and settings to send. It may park the call instead."""
        self.writing = None
        caches_conversation = bool(settings.get("cache"))
        retention = CacheConfig(retention=ttl) if ttl == "1h" else CacheConfig()
        if caches_conversation and retention:
            settings = settings | {"cache": retention}
        content = _content_of(messages[0])
        if content[:1] != [self._prompt] or (self._length is None and not caches_conversation):
            return messages, settings
        if len(messages) == 1 and (digest := self._digest(endpoint, settings, parameters)):
            state = await self._recorder.share_prefix(digest)
            if state == "late" and not caches_conversation:
                return messages, settings  # A second write would cost more than no cache at all.
            if state == "late" and retention:  # No entry would last until the next batch.
                return messages, settings | {"cache": False}
            self.writing = None if state == "cached" else digest
        # Some servers join a message's parts with text of their own, so only these get parts.
        if self._length is None or not endpoint.model.profile.get("supports_cache"):
            return messages, settings
        head, tail = self._prompt[: self._length], self._prompt[self._length :]
        if not head.strip():
            return messages, ModelSettings(cache=retention | {"messages": False}) | settings
        if tail.isspace():  # Vendors refuse a blank part.
            return messages, settings
        parts = [head, CachePoint(ttl=ttl), *filter(None, [tail]), *content[1:]]
        return [_with_content(messages[0], parts), *messages[1:]], settings

    async def on_response_begun(self) -> None:
        if digest := self.writing:
            self.writing = None
            await self._recorder.caches.release_prefix(digest)

    def _digest(
        self, endpoint: Endpoint, settings: ModelSettings, parameters: ModelRequestParameters
    ) -> str | None:
        """Returns a hash of the request up to the prefix's end, unless that is too short."""
        preamble = to_json(
            [
                [part.content for part in parameters.instruction_parts or ()],
                [
                    (tool.name, tool.description, tool.parameters_json_schema)
                    for tool in (*parameters.function_tools, *parameters.output_tools)
                ],
            ]
        )
        if self._length is None and len(preamble) < _LONG_PREAMBLE:
            return None
        model = endpoint.name, endpoint.host, settings.get("thinking")
        shared = to_json([model, self._prompt[: self._length or 0]])
        return hashlib.blake2b(preamble + shared, digest_size=16).hexdigest()


def _content_of(message: ModelMessage) -> list[UserContent]:
    match message.parts:
        case [UserPromptPart(content=content), *_]:
            return [content] if isinstance(content, str) else list(content)
    return []


def _with_content(message: ModelMessage, content: list[UserContent]) -> ModelRequest:
    assert isinstance(message, ModelRequest)
    return replace(message, parts=[UserPromptPart(content), *message.parts[1:]])
