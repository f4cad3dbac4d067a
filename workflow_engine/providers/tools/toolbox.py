"""Chooses the tools of each call."""

import asyncio
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_ai import AbstractToolset, ToolDefinition

from workflow_engine.core.settings import Settings
from workflow_engine.machine.secrets import mask_secrets
from workflow_engine.providers.protocol import Assignment
from workflow_engine.providers.tools.bounds import ToolError
from workflow_engine.providers.tools.fence import Fence
from workflow_engine.providers.tools.grants import READING, Grant, grant_for
from workflow_engine.providers.tools.history import GitDiff, GitLog, GitShow
from workflow_engine.providers.tools.reading import ListFiles, ReadFile, SearchFiles
from workflow_engine.providers.tools.shell import RunCommand
from workflow_engine.providers.tools.tool import Desk, Tool
from workflow_engine.providers.tools.toolset import Offer, Toolset
from workflow_engine.providers.tools.writing import EditFile, WriteFile

if TYPE_CHECKING:
    from workflow_engine.providers.tools.mcp_servers import Server

_BUILT_IN: tuple[type[Tool], ...] = (
    *(ReadFile, ListFiles, SearchFiles),
    *(GitDiff, GitLog, GitShow),
    *(EditFile, WriteFile, RunCommand),
)


class Toolbox:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._servers = _servers(settings) if settings.mcp else {}

    async def toolsets(self, assignment: Assignment) -> list[AbstractToolset[None]]:
        offers = await self.offers(assignment.folder, grant_for(assignment))
        return [Toolset(offers)] if offers else []

    async def offers(self, folder: Path | None, grant: Grant) -> list[Offer]:
        offers = []
        if folder:
            desk = Desk(Fence(folder), self._settings, grant.rights)
            offers += [
                Offer(_definition(tool), partial(_use, tool, desk))
                for tool in _BUILT_IN
                if tool.needs in grant.abilities
            ]
        for name, server in self._servers.items():
            if grant.reaches(name):
                offers += await server.offers(grant)
        mask = partial(mask_secrets, settings=self._settings)
        return [replace(offer, mask=mask) for offer in offers]

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self._servers.values()))


def _servers(settings: Settings) -> dict[str, "Server"]:
    from workflow_engine.providers.tools.mcp_servers import Server  # Slow to import.

    return {name: Server(name, settings) for name in settings.mcp}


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
    )


async def _use(kind: type[Tool], desk: Desk, arguments: dict[str, Any]) -> str:
    tool = kind.model_validate(arguments)
    try:
        async with asyncio.timeout(tool.seconds_allowed()):
            return await tool.run(desk)
    except TimeoutError:
        raise ToolError(f"stopped after {tool.seconds_allowed():g} seconds") from None
