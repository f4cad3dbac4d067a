"""`--cache`: reuses an earlier run's answer if all that the model saw then is still the same.

What is known before the first request makes the key. What the model then read is kept with the
answer, as each use of a tool and a hash of its result. A later call uses those tools again.
"""

import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import BinaryContent, ModelResponse, ToolCallPart, ToolReturnPart
from pydantic_ai.exceptions import ToolFailed
from pydantic_core import to_json

from workflow_engine.core.results import Usage
from workflow_engine.providers.model.answers import ANSWER_TOOL, tool_uses
from workflow_engine.providers.model.conversation import Conversation
from workflow_engine.providers.model.endpoints import Endpoint
from workflow_engine.providers.model.journal import message_of
from workflow_engine.providers.model.requests import BY_FALLBACK
from workflow_engine.providers.protocol import Answer, Failure, Feedback
from workflow_engine.store.caches import CachedAnswer, ToolRead
from workflow_engine.tools.toolset import BoundTool

_CHANGE_NO_ANSWER = {"prices", "max_retries", "max_concurrent", "requests_per_minute", "fallback"}


async def finish_with_cache(
    conversation: Conversation, endpoint: Endpoint, tools: Sequence[BoundTool]
) -> Answer | Failure:
    """Returns the cached answer if it still holds, and otherwise gets and keeps a new one.

    `tools` must not be the conversation's own, which remember what the model has seen.
    """
    assignment, recorder = conversation.assignment, conversation.assignment.recorder
    key = _key(conversation, endpoint, tools)
    readers = {tool.definition.name: tool for tool in tools if _only_reads(tool)}
    cached = None if recorder.saved else await recorder.caches.read_answer(key)
    with recorder.untimed():
        is_hit = cached and await _still_holds(cached, readers)
    if cached and is_hit:
        await recorder.caches.keep_answer(key, cached)
        cost = cached.cost_usd
        recorder.spend(endpoint.name, Usage(cost_usd=cost and 0, answer_cache_saved_usd=cost))
        recorder.note("engine", f"Nothing has changed, so {cached.child_id}'s answer is reused.")
        return Answer(json.loads(cached.value))
    reply = await conversation.finish()
    if isinstance(reply, Answer) and (reads := _reads(conversation, readers)) is not None:
        cost = float(conversation.journal.cost) or None
        answer = CachedAnswer(
            value=json.dumps(reply.value), reads=reads, child_id=assignment.child_id, cost_usd=cost
        )
        await recorder.caches.keep_answer(key, answer)
    return reply


def _key(conversation: Conversation, endpoint: Endpoint, tools: Sequence[BoundTool]) -> str:
    definitions = (tool.definition for tool in tools)
    inputs = [
        conversation.assignment.call.cache_key,
        [getattr(part, "content", None) for part in conversation.journal.messages[0].parts],
        conversation.instructions,
        [(tool.name, tool.description, tool.parameters_json_schema) for tool in definitions],
        endpoint.alias.model_dump(exclude=_CHANGE_NO_ANSWER),
        endpoint.model.base_url,
        conversation.settings,
    ]
    return _hash(to_json(inputs, bytes_mode="base64", serialize_unknown=True))


def _only_reads(tool: BoundTool) -> bool:
    return (tool.definition.metadata or {}).get("effect") == "read"


async def _still_holds(cached: CachedAnswer, readers: dict[str, BoundTool]) -> bool:
    for read in cached.reads:
        try:
            digest = _digest(await readers[read.tool].use(json.loads(read.arguments)), True)
        except ToolFailed as error:
            digest = _digest(error.message, False)
        if digest != read.digest:
            return False
    return True


def _reads(conversation: Conversation, readers: dict[str, BoundTool]) -> list[ToolRead] | None:
    """Returns all that the model read, or None if its answer depends on anything else."""
    # The saved turns have every attempt's results, also those that compaction has dropped.
    turns = conversation.assignment.recorder.saved
    if any(isinstance(turn, Feedback) or turn["kind"] == "summary" for turn in turns):
        return None
    responses = [message_of(turn) for turn in turns if turn["kind"] == "response"]
    for response in (*responses, conversation.journal.response):
        assert isinstance(response, ModelResponse)
        has_acted = any(call.tool_name not in readers for call in tool_uses(response.tool_calls))
        if has_acted or BY_FALLBACK in (response.metadata or {}):
            return None
    return [
        ToolRead(
            tool=call.tool_name,
            arguments=json.dumps(call.args_as_dict()),
            digest=_digest(result.content, result.outcome == "success"),
        )
        for call, result in _uses(turns)
    ]


def _uses(turns: Sequence[Any]) -> Iterator[tuple[ToolCallPart, ToolReturnPart]]:
    """Pairs each tool result with its call. Some servers give several calls one id."""
    calls = defaultdict[tuple[str, str], deque[ToolCallPart]](deque)
    for turn in turns:
        if turn["kind"] not in ("response", "request") or turn.get("is_correction"):
            continue
        if turn["kind"] == "response":
            calls.clear()
        for part in message_of(turn).parts:
            if isinstance(part, ToolCallPart):
                calls[part.tool_name, part.tool_call_id].append(part)
            elif isinstance(part, ToolReturnPart) and part.tool_name != ANSWER_TOOL:
                yield calls[part.tool_name, part.tool_call_id].popleft(), part


def _digest(content: object, has_succeeded: bool) -> str:
    if isinstance(content, BinaryContent):
        content = content.media_type, _hash(content.data)
    return _hash(to_json([has_succeeded, content], bytes_mode="base64", serialize_unknown=True))


def _hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()
