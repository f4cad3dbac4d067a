"""Chooses the tools of each call, and its system prompt."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic_ai import AbstractToolset, ToolDefinition

from workflow_engine.core.settings import Settings
from workflow_engine.machine.sandbox.policy import checkout_of
from workflow_engine.machine.secrets import mask_secrets
from workflow_engine.tools.access import READING, ToolAccess, ToolKind
from workflow_engine.tools.bounds import ToolError
from workflow_engine.tools.commands import RunCommand
from workflow_engine.tools.history import GitDiff, GitLog, GitShow
from workflow_engine.tools.path_guard import PathGuard
from workflow_engine.tools.python_tools import load_python_tools
from workflow_engine.tools.reading import ListFiles, ReadFile, SearchFiles
from workflow_engine.tools.skills import LoadSkill, find_skills
from workflow_engine.tools.system_prompt import write_system_prompt
from workflow_engine.tools.tool import Tool, ToolContext, WorkspaceTool
from workflow_engine.tools.toolset import BoundTool, Effect, ToolResult, Toolset
from workflow_engine.tools.web import WebFetch, WebSearch
from workflow_engine.tools.writing import EditFile, WriteFile
lazy from workflow_engine.tools.mcp_servers import McpClient

_WORKSPACE_TOOLS: tuple[type[WorkspaceTool], ...] = (
    *(ReadFile, ListFiles, SearchFiles),
    *(GitDiff, GitLog, GitShow),
    *(EditFile, WriteFile, RunCommand),
)
_WEB_TOOLS: dict[str, type[Tool[Settings]]] = {"WebFetch": WebFetch, "WebSearch": WebSearch}
_RESERVED_NAMES = {
    *(tool.name for tool in _WORKSPACE_TOOLS),
    *(WebFetch.name, WebSearch.name, LoadSkill.name, "submit_answer", "final_result"),
}


class Toolbox:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._servers = _servers(settings) if settings.mcp else {}
        self._functions: list[BoundTool] = []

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
        guard = PathGuard(folder) if folder else None
        return await write_system_prompt(guard, access, instructions, skills, self._settings)

    async def bound_tools(self, folder: Path | None, access: ToolAccess) -> list[BoundTool]:
        bound_tools = await self._workspace_tools(folder, access) if folder else []
        bound_tools += (
            _bind(tool, self._settings, "external", sequential=False)
            for name, tool in _WEB_TOOLS.items()
            if "network" in access.rights and access.lists(name)
        )
        bound_tools += (
            tool for tool in await self._python_tools() if access.lists(tool.definition.name)
        )
        for name, server in self._servers.items():
            if access.reaches(name):
                bound_tools += await server.bound_tools(access)
        mask = partial(mask_secrets, settings=self._settings)
        return [replace(bound_tool, mask=mask) for bound_tool in bound_tools]

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self._servers.values()))

    async def _workspace_tools(self, folder: Path, access: ToolAccess) -> list[BoundTool]:
        guard = path_guard(folder, access, self._settings)
        context = ToolContext(guard, self._settings, access.rights)
        bound_tools = [
            # In order, since one turn may edit a file and then run its tests.
            _bind(tool, context, _effect(tool.needs), sequential=tool.needs not in READING)
            for tool in _WORKSPACE_TOOLS
            if tool.needs in access.kinds
        ]
        skills = await asyncio.to_thread(find_skills, guard.root) if access.lists("Skill") else {}
        if offered := {name: skill for name, skill in skills.items() if skill.is_offered}:
            bound_tools.append(_bind(LoadSkill, offered, "read", sequential=False))
        return bound_tools

    async def _python_tools(self) -> list[BoundTool]:
        if self._settings.tools and not self._functions:
            self._functions = await asyncio.to_thread(python_tools_of, self._settings)
        return self._functions


def python_tools_of(settings: Settings) -> list[BoundTool]:
    """Imports the functions that the setting `tools` names, or raises."""
    return load_python_tools(settings.tools, _RESERVED_NAMES)


def path_guard(folder: Path, access: ToolAccess, settings: Settings) -> PathGuard:
    """Returns the rules for the paths of one call."""
    # The ignored files of a checkout come from `setup` or from this run, whatever their age.
    made_since = 0 if checkout_of(folder, settings) else access.run_started
    return PathGuard(folder, project_path=access.project_path, made_since=made_since)


def _servers(settings: Settings) -> dict[str, McpClient]:
    return {name: McpClient(name, settings) for name in settings.mcp}


def _effect(kind: ToolKind) -> Effect:
    if kind in READING:
        return "read"
    return "edit" if kind in ToolKind.EDIT | ToolKind.WRITE else "external"


def _bind[ContextT](
    tool: type[Tool[ContextT]], context: ContextT, effect: Effect, *, sequential: bool
) -> BoundTool:
    return BoundTool(_definition(tool, effect, sequential), partial(_use, tool, context))


@cache
def _definition(tool: type[Tool[Any]], effect: Effect, sequential: bool) -> ToolDefinition:
    schema = tool.model_json_schema()
    # Every request pays for these. The tool checks the bounds itself, and says which was broken.
    properties = {
        name: {key: field[key] for key in ("type", "description", "default") if field.get(key)}
        for name, field in schema["properties"].items()
    }
    required = {"required": schema["required"]} if "required" in schema else {}
    return ToolDefinition(
        name=tool.name,
        description=schema["description"],
        parameters_json_schema={"type": "object", "properties": properties, **required},
        strict=False,
        sequential=sequential,
        metadata={"effect": effect},
    )


async def _use[ContextT](
    kind: type[Tool[ContextT]], context: ContextT, arguments: dict[str, Any]
) -> ToolResult:
    # Some models send null for an argument that they mean to leave out.
    given = {name: value for name, value in arguments.items() if value is not None}
    tool = kind.model_validate(given)
    try:
        async with asyncio.timeout(tool.seconds_allowed()):
            return await tool.run(context)
    except TimeoutError:
        raise ToolError(f"stopped after {tool.seconds_allowed():g} seconds") from None
    except OSError as error:
        if not (isinstance(context, ToolContext) and isinstance(error.filename, str)):
            raise
        # A checkout's place differs between workers, and so would miss every cache.
        path = error.filename.removeprefix(f"{context.guard.root}/")
        raise ToolError(f"{path}: {error.strerror}") from None
