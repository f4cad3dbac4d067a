"""Takes a coding agent's structured answer through a tool.

The programs' own schema options each take only part of JSON Schema. A tool takes any, and an
answer that does not fit is corrected in the same session, without doing the work again.
"""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec
from pydantic_ai import ToolDefinition

from workflow_engine.core.schemas import Schema, mismatch
from workflow_engine.providers.protocol import Answer, Failure
from workflow_engine.tools.bounds import ToolError
from workflow_engine.tools.toolset import BoundTool

_TOOL = "submit_answer"


class Submission:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._latest: Answer | Failure | None = None

    @property
    def accepted(self) -> Answer | None:
        return self._latest if isinstance(self._latest, Answer) else None

    def request(self) -> str:
        return (
            f"When you are done, call the {_TOOL} tool. Only its `value` counts as your answer, "
            f"and it must fit this JSON Schema:\n{json.dumps(self._schema)}"
        )

    def bound_tool(self) -> BoundTool:
        # Programs and vendors rewrite or refuse much of what a schema can say, so say little here.
        is_object = isinstance(self._schema, dict) and self._schema.get("type") == "object"
        value = {"type": "object", "additionalProperties": True} if is_object else {}
        definition = ToolDefinition(
            name=_TOOL,
            description="Give your final answer, as JSON that fits the task's schema.",
            parameters_json_schema={
                "type": "object",
                "properties": {"value": value | {"description": "The answer."}},
                "required": ["value"],
            },
            metadata={"effect": "external"},
        )
        return BoundTool(definition, self._submit)

    def outcome(self, last_words: str) -> Answer | Failure:
        if self.accepted:
            return self.accepted
        fenced = re.fullmatch(r"```\w*\n(.*)```", last_words.strip(), re.DOTALL)
        with suppress(ValueError, RecursionError):
            return self._judged(msgspec.json.decode(fenced[1] if fenced else last_words))
        return self._latest or Failure(f"the agent did not call {_TOOL}", last_words)

    async def _submit(self, arguments: dict[str, Any]) -> str:
        if "value" not in arguments:
            raise ToolError("give the answer as `value`")
        value = arguments["value"]
        self._latest = self._judged(value)
        if isinstance(self._latest, Failure) and isinstance(value, str):
            with suppress(ValueError, RecursionError):  # Models quote an argument that has no type.
                self._latest = self._judged(msgspec.json.decode(value))
        if isinstance(self._latest, Failure):
            raise ToolError(f"{self._latest.cause}; correct it and call {_TOOL} again")
        return "Accepted. End your turn now."

    def _judged(self, value: object) -> Answer | Failure:
        if fault := mismatch(self._schema, value):
            return Failure(f"the answer does not fit the schema: {fault}", json.dumps(value))
        return Answer(value)
