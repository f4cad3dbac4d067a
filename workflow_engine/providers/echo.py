"""Answers with the prompt, or with a value that fits the schema."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from workflow_engine.core.settings import Settings
from workflow_engine.providers.protocol import Answer, Assignment, Failure


class Echo:
    def __init__(self, settings: Settings, options: Mapping[str, Any]) -> None:
        pass

    async def answer(self, assignment: Assignment) -> Answer | Failure:
        call = assignment.call
        if call.schema is None:
            return Answer(call.prompt)
        if (found := _placeholder(json.dumps(call.schema))) is None:
            return Failure("echo found no value that fits the schema")
        return Answer(json.loads(found))

    async def aclose(self) -> None:
        pass


@lru_cache(maxsize=256)
def _placeholder(schema: str) -> str | None:
    """JSON text in and out, so that a fan-out searches once and no two calls share a value."""
    return next(map(json.dumps, placeholders(json.loads(schema))), None)
