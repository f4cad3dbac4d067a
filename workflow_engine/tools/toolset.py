"""Hands tools to pydantic-ai. Every result is bounded, and every error is a result."""

import sys
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ValidationError
from pydantic_ai import AbstractToolset, BinaryContent, RunContext, ToolDefinition, ToolsetTool
from pydantic_ai.exceptions import ToolFailed
from pydantic_core import SchemaValidator, core_schema

from workflow_engine.core.models import violations
from workflow_engine.core.values import well_formed
from workflow_engine.tools.bounds import MAX_OUTPUT, shortened

ToolResult = str | BinaryContent
"""Text, or an image or PDF."""

Effect = Literal["read", "edit", "external"]
"""What a tool's `metadata["effect"]` says: it only reads the workspace, it changes the file that
its `path` names, or it may do anything."""

_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())
"""Tools check their own arguments."""


@dataclass(frozen=True)
class BoundTool:
    definition: ToolDefinition
    run: Callable[[dict[str, Any]], Awaitable[ToolResult]]
    mask: Callable[[str], str] = str
    """Hides secrets in a result or an error."""

    async def use(self, arguments: dict[str, Any]) -> ToolResult:
        """Runs the tool. It raises only `ToolFailed`, whose message is for the model."""
        try:
            result = await self.run(arguments)
            return self._sendable(result) if isinstance(result, str) else result
        except ValidationError as error:
            raise ToolFailed(self._sendable(f"invalid arguments: {violations(error)}")) from error
        except Exception as error:
            raise ToolFailed(self._sendable(str(error) or repr(error))) from error

    def _sendable(self, text: str) -> str:
        # Masked before it is cut, which could split a secret. A file's name need not be UTF-8.
        return well_formed(shortened(self.mask(text), MAX_OUTPUT))


class Toolset(AbstractToolset[None]):
    def __init__(self, bound_tools: Iterable[BoundTool]) -> None:
        self._tools = {bound_tool.definition.name: bound_tool for bound_tool in bound_tools}

    @property
    def id(self) -> None:
        return None

    async def get_tools(self, ctx: RunContext[None]) -> dict[str, ToolsetTool[None]]:
        return {
            name: ToolsetTool(
                toolset=self,
                tool_def=bound_tool.definition,
                max_retries=sys.maxsize,  # The call's deadline and budget end a model that loops.
                args_validator=_ANY_OBJECT,
            )
            for name, bound_tool in self._tools.items()
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[None], tool: ToolsetTool[None]
    ) -> ToolResult:
        return await self._tools[name].use(tool_args)
