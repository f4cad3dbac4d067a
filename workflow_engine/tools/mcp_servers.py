"""Keeps an MCP server connected across calls, and offers its tools."""

import asyncio
import json
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
from mcp import Client, MCPError, SessionNotFoundError, StdioServerParameters, stdio_client, types
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client
from pydantic_ai import ToolDefinition

from workflow_engine.core.errors import cannot_start
from workflow_engine.core.settings import Settings
from workflow_engine.machine.secrets import command_environment, mask_secrets, read_key
from workflow_engine.tools.access import ToolAccess, mcp_name
from workflow_engine.tools.bounds import ToolError
from workflow_engine.tools.toolset import BoundTool

_HTTP_TIMEOUT = httpx2.Timeout(30, read=None)  # `timeout_ms` limits the wait for a result.
_CLOSE_SECONDS = 5


class _Connection:
    """Holds a client open in a task of its own, as the task that opens one must also close it."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.tools: list[types.Tool] = []
        self._opened = asyncio.Event()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold())

    @property
    def has_ended(self) -> bool:
        return self._task.done()

    async def wait_until_open(self) -> None:
        await self._opened.wait()
        if self.has_ended:
            self._task.result()

    async def aclose(self) -> None:
        if not self._opened.is_set():
            self._task.cancel()
        self._closing.set()
        # A server that has gone may never answer the request that ends its session.
        give_up = asyncio.get_running_loop().call_later(_CLOSE_SECONDS, self._task.cancel)
        # Closing raises whatever broke the connection once more.
        await asyncio.shield(asyncio.gather(self._task, return_exceptions=True))
        give_up.cancel()

    async def _hold(self) -> None:
        try:
            async with self.client:
                self.tools = await _list_tools(self.client)
                self._opened.set()
                await self._closing.wait()
        finally:
            self._opened.set()


class McpClient:
    """Starts a server at its first use, and again at the next use after it has gone."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._name = name
        self._settings = settings
        self._table = settings.mcp[name]
        self._seconds = self._table.timeout_ms / 1000
        self._opening: asyncio.Task[_Connection] | None = None

    async def bound_tools(self, access: ToolAccess) -> list[BoundTool]:
        return [
            BoundTool(self._definition(tool), partial(self._use, tool.name))
            for tool in (await self._connection()).tools
            if access.has(self._name, tool.name)
        ]

    async def aclose(self) -> None:
        opening, self._opening = self._opening, None
        if opening:
            opening.cancel()
            [connection] = await asyncio.gather(opening, return_exceptions=True)
            if isinstance(connection, _Connection):
                await connection.aclose()

    def _definition(self, tool: types.Tool) -> ToolDefinition:
        return ToolDefinition(
            name=mcp_name(self._name, tool.name),
            description=tool.description,
            parameters_json_schema=tool.input_schema,
            strict=False,
            sequential=not (tool.annotations and tool.annotations.read_only_hint),
            metadata={"effect": "external"},
        )

    async def _use(self, tool: str, arguments: dict[str, Any]) -> str:
        connection = await self._connection()
        opening = self._opening
        try:
            async with asyncio.timeout(self._seconds):
                result = await connection.client.call_tool(tool, arguments)
        except TimeoutError:
            raise ToolError(f"{tool} took more than {self._seconds:g} seconds") from None
        except Exception as error:
            if _has_gone(connection, error) and opening is self._opening:
                await self.aclose()
            raise ToolError(f"{tool} failed: {_explain(error)}") from error
        if result.is_error:
            raise ToolError(_text(result))
        return _text(result)

    async def _connection(self) -> _Connection:
        self._opening = self._opening or asyncio.create_task(self._open())
        return await asyncio.shield(self._opening)  # Other calls wait for it too.

    async def _open(self) -> _Connection:
        connection = None
        try:
            connection = _Connection(Client(self._transport()))
            async with asyncio.timeout(self._seconds):
                await connection.wait_until_open()
            return connection
        except BaseException as error:
            if connection:
                await connection.aclose()
            if not isinstance(error, Exception):
                raise
            self._opening = None
            cause = mask_secrets(_explain(error), self._settings)
            raise cannot_start(
                f"the MCP server {self._name!r} did not start: {cause}; "
                f"check [mcp.{self._name}] in the worker's settings"
            ) from error

    def _transport(self) -> Transport:
        if self._table.url:
            variable = self._table.api_key_env
            return _over_http(self._table.url, variable and read_key(variable))
        assert self._table.command
        program, *arguments = self._table.command
        env = command_environment(self._settings, self._table.pass_env) | self._table.env
        server = StdioServerParameters(command=program, args=arguments, env=env)
        return stdio_client(server, sys.__stderr__ or sys.stderr)


@asynccontextmanager
async def _over_http(url: str, token: str | None) -> AsyncIterator[Any]:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=_HTTP_TIMEOUT) as http,
        streamable_http_client(url, http_client=http) as streams,
    ):
        yield streams


async def _list_tools(client: Client) -> list[types.Tool]:
    pages = [await client.list_tools()]
    cursors = set()
    while (cursor := pages[-1].next_cursor) and cursor not in cursors:
        cursors.add(cursor)
        pages.append(await client.list_tools(cursor=cursor))
    return [tool for page in pages for tool in page.tools]


def _has_gone(connection: _Connection, error: Exception) -> bool:
    """Returns whether the connection, which other calls share, is lost and should be closed."""
    is_closed = isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED
    return is_closed or isinstance(error, SessionNotFoundError) or connection.has_ended


def _explain(error: Exception) -> str:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    # A URL can hold credentials.
    return re.sub(r"https?://\S+", "its URL", str(error) or type(error).__name__)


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
