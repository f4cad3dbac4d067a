"""Keeps an MCP server connected across calls, and offers its tools."""

import asyncio
import json
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastmcp import Client
from fastmcp.client.transports import ClientTransport, StdioTransport, StreamableHttpTransport
from mcp import MCPError, SessionNotFoundError, types
from pydantic_ai import ToolDefinition

from workflow_engine.core.errors import cannot_start
from workflow_engine.core.settings import Settings
from workflow_engine.machine.secrets import command_environment
from workflow_engine.providers.keys import read_key
from workflow_engine.providers.tools.bounds import ToolError
from workflow_engine.providers.tools.grants import Grant, mcp_name
from workflow_engine.providers.tools.toolset import Offer


@dataclass(frozen=True)
class _Connection:
    client: Client[ClientTransport]
    tools: list[types.Tool]


class Server:
    """Started at its first use, and again at the next use after it has gone."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._name = name
        self._settings = settings
        self._table = settings.mcp[name]
        self._seconds = self._table.timeout_ms / 1000
        self._opening: asyncio.Task[_Connection] | None = None

    async def offers(self, grant: Grant) -> list[Offer]:
        return [
            Offer(self._definition(tool), partial(self._use, tool.name))
            for tool in (await self._connection()).tools
            if grant.has(self._name, tool.name)
        ]

    async def aclose(self) -> None:
        opening, self._opening = self._opening, None
        if opening:
            opening.cancel()
            [connection] = await asyncio.gather(opening, return_exceptions=True)
            if isinstance(connection, _Connection):
                await _disconnect(connection.client)

    def _definition(self, tool: types.Tool) -> ToolDefinition:
        return ToolDefinition(
            name=mcp_name(self._name, tool.name),
            description=tool.description,
            parameters_json_schema=tool.input_schema,
            strict=False,
            sequential=not (tool.annotations and tool.annotations.read_only_hint),
        )

    async def _use(self, tool: str, arguments: dict[str, Any]) -> str:
        client = (await self._connection()).client
        opening = self._opening
        try:
            async with asyncio.timeout(self._seconds):
                result = await client.call_tool_mcp(tool, arguments)
        except TimeoutError:
            raise ToolError(f"{tool} took more than {self._seconds:g} seconds") from None
        except Exception as error:
            if _has_gone(client, error) and opening is self._opening:
                await self.aclose()
            raise ToolError(f"{tool} failed: {_explain(error)}") from error
        if result.is_error:
            raise ToolError(_text(result))
        return _text(result)

    async def _connection(self) -> _Connection:
        self._opening = self._opening or asyncio.create_task(self._open())
        return await asyncio.shield(self._opening)  # Other calls wait for it too.

    async def _open(self) -> _Connection:
        client = None
        try:
            async with asyncio.timeout(self._seconds):
                client = Client(self._transport())
                await client.__aenter__()  # type: ignore[no-untyped-call]
                return _Connection(client, await client.list_tools())
        except BaseException as error:
            if client:
                await _disconnect(client)
            if not isinstance(error, Exception):
                raise
            self._opening = None
            raise cannot_start(
                f"the MCP server {self._name!r} did not start: {_explain(error)}; "
                f"check [mcp.{self._name}] in the worker's settings"
            ) from error

    def _transport(self) -> ClientTransport:
        if self._table.url:
            variable = self._table.api_key_env
            return StreamableHttpTransport(self._table.url, auth=variable and read_key(variable))
        assert self._table.command
        program, *arguments = self._table.command
        env = command_environment(self._settings, self._table.pass_env) | self._table.env
        return StdioTransport(program, arguments, env, keep_alive=False, log_file=sys.__stderr__)


def _has_gone(client: Client[ClientTransport], error: Exception) -> bool:
    """Other calls share the connection, so one tool's bad result must not close it."""
    is_closed = isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED
    return is_closed or isinstance(error, SessionNotFoundError) or not client.is_connected()


def _explain(error: Exception) -> str:
    # A URL can hold credentials.
    return re.sub(r"https?://\S+", "its URL", str(error) or type(error).__name__)


async def _disconnect(client: Client[ClientTransport]) -> None:
    with suppress(Exception):  # Closing raises whatever broke the connection once more.
        await client.close()  # type: ignore[no-untyped-call]


def _text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content)
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return str(uri)
    return f"[{block.type} left out]"
