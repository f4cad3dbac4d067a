"""Chooses the tools of each call."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_ai import AbstractToolset, ToolDefinition

from workflow_engine.core.settings import Settings
from workflow_engine.machine.secrets import mask_secrets
from workflow_engine.tools.access import READING, ToolAccess, ToolKind
from workflow_engine.tools.bounds import ToolError
from workflow_engine.tools.commands import RunCommand
from workflow_engine.tools.history import GitDiff, GitLog, GitShow
from workflow_engine.tools.path_guard import PathGuard
from workflow_engine.tools.reading import ListFiles, ReadFile, SearchFiles
from workflow_engine.tools.tool import Tool, ToolContext
from workflow_engine.tools.toolset import BoundTool, Effect, Toolset
from workflow_engine.tools.writing import EditFile, WriteFile

if TYPE_CHECKING:
    from workflow_engine.tools.mcp_servers import McpClient

_BUILT_IN: tuple[type[Tool], ...] = (
    *(ReadFile, ListFiles, SearchFiles),
    *(GitDiff, GitLog, GitShow),
    *(EditFile, WriteFile, RunCommand),
)


class Toolbox:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._servers = _servers(settings) if settings.mcp else {}

    async def toolsets(
        self, folder: Path | None, access: ToolAccess
    ) -> list[AbstractToolset[None]]:
        bound_tools = await self.bound_tools(folder, access)
        return [Toolset(bound_tools)] if bound_tools else []

    async def system_prompt(
        self,
        folder: Path | None,
        access: ToolAccess,
        instructions: str | None,
        skills: Sequence[str],
    ) -> str | None:
        """Returns what an agent is told before its task. `instructions` are its agent type's."""
        return instructions

    async def bound_tools(self, folder: Path | None, access: ToolAccess) -> list[BoundTool]:
        bound_tools = []
        if folder:
            context = ToolContext(PathGuard(folder), self._settings, access.rights)
            bound_tools += [
                BoundTool(_definition(tool), partial(_use, tool, context))
                for tool in _BUILT_IN
                if tool.needs in access.kinds
            ]
        for name, server in self._servers.items():
            if access.reaches(name):
                bound_tools += await server.bound_tools(access)
        mask = partial(mask_secrets, settings=self._settings)
        return [replace(bound_tool, mask=mask) for bound_tool in bound_tools]

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self._servers.values()))


def _servers(settings: Settings) -> dict[str, "McpClient"]:
    from workflow_engine.tools.mcp_servers import McpClient  # Slow to import.

    return {name: McpClient(name, settings) for name in settings.mcp}


@cache
def _definition(tool: type[Tool]) -> ToolDefinition:
    schema = tool.model_json_schema()
    for described in (schema, *schema["properties"].values()):
        del described["title"]  # It repeats the name, and every request would pay for it.
    description = schema.pop("description")
    return ToolDefinition(
        name=tool.name,
        description=description,
        parameters_json_schema=schema,
        strict=False,
        sequential=tool.needs not in READING,  # One turn may edit a file and then run its tests.
        metadata={"effect": _effect(tool.needs)},
    )


def _effect(kind: ToolKind) -> Effect:
    if kind in READING:
        return "read"
    return "edit" if kind in ToolKind.EDIT | ToolKind.WRITE else "external"


async def _use(kind: type[Tool], context: ToolContext, arguments: dict[str, Any]) -> str:
    tool = kind.model_validate(arguments)
    try:
        async with asyncio.timeout(tool.seconds_allowed()):
            return await tool.run(context)
    except TimeoutError:
        raise ToolError(f"stopped after {tool.seconds_allowed():g} seconds") from None
