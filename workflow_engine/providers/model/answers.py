"""Decides what a response is: the answer, a failure, something to correct, or a use of tools."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import (
    ModelResponse,
    ModelResponsePart,
    ModelRetry,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)

from workflow_engine.core.calls import FailureKind
from workflow_engine.providers.model.output_schemas import OutputSchema
from workflow_engine.providers.protocol import Answer, Failure

ANSWER_TOOL = "final_result"
_OPENING = re.compile(r"[{\[]")
_CUT_OFF = (
    "Your response reached the output limit and was cut off, so none of its tool calls ran. "
    "Try again with less in one response: for example, write a long file in several parts."
)
_CUT_OFF_ANSWER = (
    "the answer was cut off at the model's output limit or the end of its context; "
    "ask for a shorter one, or raise max_output_tokens"
)


@dataclass(frozen=True)
class Correction:
    """What to tell a model whose response cannot be used."""

    text: str
    kind: FailureKind = "invalid"
    """How the call fails if the model never gets it right."""


def tool_uses(calls: Iterable[ToolCallPart]) -> list[ToolCallPart]:
    """Returns the calls that run a tool, which leaves out those that give the answer."""
    return [call for call in calls if call.tool_name != ANSWER_TOOL]


def judge(
    response: ModelResponse, unanswered: list[ToolCallPart], output: OutputSchema | None
) -> Answer | Failure | Correction | None:
    """Returns what a response amounts to, or None if its tools have yet to run."""
    text, raw = text_of(response), raw_text_of(response)
    match response.finish_reason:
        case "content_filter":
            return Failure("the answer was stopped by the vendor's content filter", raw, "refused")
        case "error" if raw:
            return Failure("the model stopped with an error", raw, "refused")
        case "length" if unanswered or not text.strip():
            return Correction(_CUT_OFF, "limit")
        case "length":
            return Failure(_CUT_OFF_ANSWER, raw, "limit")
    if tool_uses(unanswered):
        return None
    if not unanswered and not text.strip():
        return Correction("Your response was empty. Go on with the task, or give your answer.")
    if output:
        return _structured([call.args or "{}" for call in unanswered] or [text], output)
    return Correction("Give your answer as plain text.") if unanswered else Answer(text)


def text_of(response: ModelResponse) -> str:
    # `response.text` would put blank lines between the parts.
    return "".join(part.content for part in response.parts if isinstance(part, TextPart))


def raw_text_of(response: ModelResponse | None) -> str | None:
    """Returns all that a response said, tool calls included."""
    if response is None:
        return None
    said = [text_of(response), *(call.args_as_json_str() for call in response.tool_calls)]
    return "\n".join(filter(None, said)) or None


def as_written(response: ModelResponse, thinking_tags: tuple[str, str]) -> ModelResponse:
    """Puts back reasoning tags that the text only quoted, and drops text that is all blank.

    pydantic-ai takes any tagged text for reasoning, but real reasoning comes before the answer.
    Vendors refuse a blank text when it is sent back to them.
    """
    parts: list[ModelResponsePart] = []
    has_begun = False
    for part in response.parts:
        if has_begun and isinstance(part, ThinkingPart) and part.id == "content":
            parts.append(TextPart(part.content.join(thinking_tags)))
        else:
            parts.append(part)
            has_begun |= isinstance(part, TextPart) and bool(part.content.strip())
    if not has_begun:
        parts = [part for part in parts if not isinstance(part, TextPart)]
    return replace(response, parts=parts)


def _structured(drafts: list[Any], output: OutputSchema) -> Answer | Correction:
    """Returns the first draft that fits, or else what is wrong with the first."""
    faults = []
    for draft in drafts:
        try:
            return Answer(output.accept(_parsed(draft) if isinstance(draft, str) else draft))
        except ModelRetry as fault:
            faults.append(fault.message)
    return Correction(faults[0])


def _parsed(text: str) -> Any:
    """Returns the JSON that `text` is, or the only object or array in it, as in a code fence."""
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        fault = ModelRetry(f"Give the answer as one JSON value that fits the schema: {error}")
    if not (opening := _OPENING.search(text)):
        raise fault
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
    except ValueError, RecursionError:
        raise fault from None
    # Brackets in the middle of a sentence, as in "see [1]", are not an answer.
    lead = text[: opening.start()].rpartition("\n")[2].strip()
    stands_apart = not lead or lead.endswith((":", ">", "`", "`json"))
    if not stands_apart or _OPENING.search(text, end):
        raise fault
    return value
