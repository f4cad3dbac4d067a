"""Shows a saved turn as steps of a transcript. Clients use it, so it imports no model library."""

import json
from typing import Any

from workflow_engine.core.values import well_formed

Step = tuple[str, str]


def steps_of(turn: Any) -> list[Step]:
    """Returns the role and the text of each step in a turn that journal.py saved."""
    match turn:
        case {"kind": "response", "parts": parts}:
            return _response_steps(parts, is_draft=turn["is_draft"])
        case {"kind": "request", "parts": parts}:
            role = "retry" if turn.get("is_correction") else "tool-result"
            return [(role, _text(part.get("content"))) for part in parts]
        case {"kind": "shed"}:
            return [("engine", "The context was full, so old tool results were dropped.")]
        case {"kind": "cut"}:
            return [("engine", "The context was full, so the latest tool results were shortened.")]
        case {"kind": "summary", "text": text}:
            return [("engine", f"The context was full, so it was replaced by a summary:\n{text}")]
    return []


def _response_steps(parts: list[dict[str, Any]], *, is_draft: bool) -> list[Step]:
    text = "".join(part["content"] for part in parts if part["part_kind"] == "text")
    steps = [("assistant", text)] if text else []
    for call in (part for part in parts if part["part_kind"] == "tool-call"):
        arguments = _compact(call.get("args") or {})
        steps.append(
            ("assistant", arguments)
            if is_draft
            else ("tool-call", f"{call['tool_name']} {arguments}")
        )
    return steps


def _compact(arguments: Any) -> str:
    """Returns arguments in one form, whether the vendor gave an object or a string of JSON."""
    try:
        value = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError, RecursionError:
        return str(arguments)
    return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def _text(content: Any) -> str:
    match content:
        case str():
            return content
        case {"kind": "binary", "media_type": media_type}:
            return f"[{media_type}]"
        case list():
            return "\n".join(map(_text, content))
    return _compact(content)
