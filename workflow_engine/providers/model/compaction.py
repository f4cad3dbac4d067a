"""Makes room in a full context. Shedding old tool results is free, so it comes before a summary."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic_ai import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelSettings,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.models import Model, ModelRequestParameters

from workflow_engine.core.values import well_formed
from workflow_engine.providers.model.answers import text_of
from workflow_engine.providers.model.journal import SHED_RESULT, TurnJournal
from workflow_engine.tools.bounds import shortened

_FULL = 0.85
"""The share of a known context window at which room is made."""
_WORTHWHILE = 0.25
"""Each change costs the vendor's cache, so it must free this share of the history."""
_CHARACTERS_PER_TOKEN = 4
_CHARACTERS_PER_FILE = 6000
_MIN_LENGTH = 2000
_ASK_FOR_SUMMARY = (
    "Above is the record of your work on a task. It no longer fits in your context. Write the "
    "notes from which you will go on: what you have found, with exact names and figures, what you "
    "have changed, what you were told to correct, and what is left to do. You will still have the "
    "task itself. Reply with the notes alone."
)


def is_nearly_full(journal: TurnJournal, window: int | None) -> bool:
    """Goes by the vendor's latest count and the text since. A long prompt alone does not count."""
    if not window or not journal.tokens:
        return False
    added = _size(journal.messages[_latest_response(journal.messages) + 1 :])
    if journal.tokens + added / _CHARACTERS_PER_TOKEN < window * _FULL:
        return False
    return _size(journal.messages[1:]) / _CHARACTERS_PER_TOKEN > window * (1 - _FULL)


async def compact(journal: TurnJournal, model: Model, settings: ModelSettings) -> bool:
    """Makes the history smaller, by the least harmful means. Returns False if none is left."""
    messages = journal.messages
    if not (latest := _latest_response(messages)):
        return False
    size = _size(messages[1:])
    for before in (_start_of_recent(messages, size * _WORTHWHILE), latest):
        if sum(_result_sizes(messages[: min(before, latest)])) > size * _WORTHWHILE + _MIN_LENGTH:
            await journal.add_compaction({"kind": "shed", "before": min(before, latest)})
            return True
    results = [
        len(part.model_response_str(wrap_if_error=False)) for part in _results(messages[latest:])
    ]
    if sum(results) > size / 2 and max(results) > _MIN_LENGTH:
        await journal.add_compaction({"kind": "cut", "length": max(results) // 2})
        return True
    return await _summarise(journal, model, settings)


async def _summarise(journal: TurnJournal, model: Model, settings: ModelSettings) -> bool:
    """Sends the history as plain text, which needs no tools and can be cut anywhere."""
    record = well_formed("\n\n".join(_lines(journal.messages)))
    length = len(record)
    while True:
        request = ModelRequest.user_text_prompt(
            f"{shortened(record, length)}\n\n{_ASK_FOR_SUMMARY}"
        )
        try:
            response = await model.request([request], settings, ModelRequestParameters())
            break
        except ModelContextWindowExceededError:
            length = length * 2 // 3
            if length < _MIN_LENGTH:
                return False
    # If the model writes nothing, the two ends of the record are better than no notes.
    text = well_formed(text_of(response)).strip() or shortened(record, max(length // 4, 100))
    cost = str(response.usage.cost or 0)
    await journal.add_compaction({"kind": "summary", "text": text, "cost": cost})
    return True


def _latest_response(messages: Sequence[ModelMessage]) -> int:
    """Returns its index, or 0 if there is none."""
    indexes = reversed(range(len(messages)))
    return next((index for index in indexes if isinstance(messages[index], ModelResponse)), 0)


def _start_of_recent(messages: Sequence[ModelMessage], room: float) -> int:
    """Returns the index from which the messages fit in `room` characters."""
    for index in reversed(range(len(messages))):
        room -= _size([messages[index]])
        if room < 0:
            return index + 1
    return 0


def _results(messages: Iterable[ModelMessage]) -> Iterator[ToolReturnPart]:
    parts = (part for message in messages for part in message.parts)
    return (part for part in parts if isinstance(part, ToolReturnPart))


def _result_sizes(messages: Iterable[ModelMessage]) -> Iterator[int]:
    """Yields how much shedding each tool result would free."""
    for part in _results(messages):
        size = len(part.model_response_str()) + len(part.files) * _CHARACTERS_PER_FILE
        yield max(size - len(SHED_RESULT), 0)


def _size(messages: Sequence[ModelMessage]) -> int:
    files = sum(len(part.files) for part in _results(messages))
    return sum(map(len, _lines(messages))) + files * _CHARACTERS_PER_FILE


def _lines(messages: Iterable[ModelMessage]) -> Iterator[str]:
    for message in messages:
        if isinstance(message, ModelResponse) and (text := text_of(message)):
            yield f"You said: {text}"
        for part in message.parts:
            if isinstance(part, ToolCallPart):
                yield f"You called: {part.tool_name} {part.args}"
            elif isinstance(part, ToolReturnPart):
                yield f"Result: {part.model_response_str()}"
            elif isinstance(part, UserPromptPart):
                items = [part.content] if isinstance(part.content, str) else part.content
                yield "You were told: " + "".join(item for item in items if isinstance(item, str))
