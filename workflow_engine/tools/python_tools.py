"""Offers the Python functions that the setting `tools` names."""

import pkgutil
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import pydantic_ai
from pydantic_core import to_json

from workflow_engine.core.errors import cannot_start
from workflow_engine.tools.bounds import ToolError
from workflow_engine.tools.media import as_media
from workflow_engine.tools.toolset import BoundTool, ToolResult

_VALID_NAME = re.compile(r"(?!mcp__)[A-Za-z0-9_-]{1,64}")


def load_python_tools(paths: Iterable[str], taken: Collection[str]) -> list[BoundTool]:
    """Imports the functions. `taken` holds the names of the other tools."""
    tools: dict[str, BoundTool] = {}
    for path in dict.fromkeys(paths):
        try:
            tool = _load(path)
            if tool.name in taken or tool.name in tools or not _VALID_NAME.fullmatch(tool.name):
                raise ValueError(f"the name {tool.name!r} is taken or is not valid for a tool")
        except (Exception, SystemExit) as error:
            raise cannot_start(
                f"the tool {path!r} could not be loaded: {type(error).__name__}: {error}; each of "
                "the setting `tools` must be a function that the worker's Python can import"
            ) from error
        definition = replace(
            tool.tool_def, strict=False, sequential=True, metadata={"effect": "external"}
        )
        tools[tool.name] = BoundTool(definition, partial(_call, tool))
    return list(tools.values())


def _load(path: str) -> pydantic_ai.Tool[None]:
    function = pkgutil.resolve_name(path)
    if not callable(function):
        raise TypeError(f"it is a {type(function).__name__}, not a function")
    tool = pydantic_ai.Tool[None](function, name=re.split("[:.]", path)[-1])
    if tool.takes_ctx:
        raise TypeError("it takes a RunContext, which the engine does not pass")
    return tool


async def _call(tool: pydantic_ai.Tool[None], arguments: dict[str, Any]) -> ToolResult:
    schema = tool.function_schema
    validated = schema.validator.validate_json(to_json(arguments))
    try:
        value = await schema.call(validated, cast(Any, None))  # `_load` saw that it takes none.
    except (Exception, SystemExit) as error:  # `sys.exit` would end the worker.
        raise ToolError(f"{type(error).__name__}: {error}") from error
    if isinstance(value, pydantic_ai.BinaryContent):
        return as_media(value.data, "the result")
    return value if isinstance(value, str) else to_json(value, fallback=str).decode()
