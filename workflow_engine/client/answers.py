"""Answers as people type them."""

import json
from contextlib import suppress

from workflow_engine.core.schemas import Schema, mismatch

_TRUTHS = {"y": True, "yes": True, "n": False, "no": False}


def typed_answer(text: str, schema: Schema | None) -> object:
    """Returns the first reading that fits the schema: as JSON, as plain text, or as yes or no."""
    readings: list[object] = [text]
    with suppress(ValueError, RecursionError):
        readings.insert(0, json.loads(text, parse_constant=str))
    if (truth := _TRUTHS.get(text.strip().lower())) is not None:
        readings.append(truth)
    fitting = (value for value in readings if schema is None or not mismatch(schema, value))
    return next(fitting, readings[0])
