"""The JSON boundary on Python's side: args going in, and answers coming back."""

import json
import math

from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
from workflow_engine.core.limits import MAX_VALUE_BYTES, MAX_VALUE_DEPTH, Limits

_MAX_EXACT_INTEGER = 2**53
_as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def encode_value(value: object, name: str, limits: Limits) -> str:
    """Returns `value` as JSON text that a script reads back as the same value."""
    _check(value, [name], limits.max_value_depth)
    # Half of a surrogate pair has no UTF-8, but this spells it as its JSON escape.
    encoded = _as_json(value).encode(errors="backslashreplace")
    if len(encoded) > limits.max_value_bytes:
        raise WorkflowError(
            ErrorCode.RESOURCE_LIMIT,
            f"{name} takes {len(encoded):,} bytes, over the limit of {limits.max_value_bytes:,}; "
            f"{how_to_fit(limits.max_value_bytes)}",
        )
    return encoded.decode()


def how_to_fit(max_bytes: int) -> str:
    """Returns the advice for a value that is over this `max_value_bytes`."""
    if max_bytes < MAX_VALUE_BYTES:
        return "make it smaller or raise limits.max_value_bytes"
    return "that limit can go no higher, so split it among several runs"


def well_formed(text: str) -> str:
    """Replaces any half of a surrogate pair in `text`, so that it can be stored."""
    return text.encode(errors="replace").decode()


def _check(value: object, path: list[str | int], max_depth: int) -> None:
    match value:
        case None | str() | bool():
            return
        case int() if abs(value) > _MAX_EXACT_INTEGER:
            raise _refusal(path, "is an integer that JavaScript would round; give it as a string")
        case float() if not math.isfinite(value):
            raise _refusal(path, f"is {value}, which JSON cannot hold; give null or a string")
        case int() | float():
            return
        case dict() | list() | tuple() if len(path) > max_depth:
            advice = " or raise limits.max_value_depth" if max_depth < MAX_VALUE_DEPTH else ""
            raise WorkflowError(
                ErrorCode.RESOURCE_LIMIT,
                f"{path[0]} holds itself or is nested more than {max_depth} levels deep; "
                f"flatten it{advice}",
            )
        case dict() if not all(isinstance(key, str) for key in value):
            raise _refusal(path, "has a key that is not a string; convert its keys")
        case dict() | list() | tuple():
            for step, item in value.items() if isinstance(value, dict) else enumerate(value):
                path.append(step)
                _check(item, path, max_depth)
                path.pop()
        case _:
            raise _refusal(path, f"is a {type(value).__name__}; convert it to a JSON value")


def _refusal(path: list[str | int], problem: str) -> WorkflowError:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return invalid_argument(f"{well_formed(steps[1:])} {problem}")
