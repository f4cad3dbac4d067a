"""Wraps the parameters of a tool that vendors would refuse, such as those with a root `anyOf`."""

import json
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pydantic_ai import RunContext, ToolsetTool, WrapperToolset

from workflow_engine.core.schemas import schema_fault
from workflow_engine.providers.model.output_schemas import FIELD, OutputSchema, needs_wrapping


class PortableToolset(WrapperToolset[None]):
    """Shows such parameters as the one field of an object, and unwraps the model's arguments."""

    async def get_tools(self, ctx: RunContext[None]) -> dict[str, ToolsetTool[None]]:
        return {name: _portable(tool) for name, tool in (await super().get_tools(ctx)).items()}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[None], tool: ToolsetTool[None]
    ) -> Any:
        original = (await super().get_tools(ctx))[name]
        is_wrapped = needs_wrapping(original.tool_def.parameters_json_schema)
        if is_wrapped and isinstance(tool_args.get(FIELD), dict):
            tool_args = tool_args[FIELD]
        return await super().call_tool(name, tool_args, ctx, original)


def _portable(tool: ToolsetTool[None]) -> ToolsetTool[None]:
    schema = tool.tool_def.parameters_json_schema
    if not needs_wrapping(schema):
        return tool
    shown = _wrapped(json.dumps(schema))
    return replace(tool, tool_def=replace(tool.tool_def, parameters_json_schema=shown))


@lru_cache(maxsize=256)
def _wrapped(schema_json: str) -> dict[str, Any]:
    schema = json.loads(schema_json)
    if not schema_fault(schema):
        return OutputSchema.of(schema).shown
    # Its references cannot be followed. The server still checks the arguments.
    return {"type": "object", "properties": {FIELD: {"type": "object"}}, "required": [FIELD]}
