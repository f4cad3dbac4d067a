"""Lends one call's tools to a coding agent, as an MCP server on loopback that needs a token."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic_ai.exceptions import ToolFailed
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from workflow_engine.core.limits import MIB
from workflow_engine.providers.coding.session import TOOL_SERVER, LentTools
from workflow_engine.tools.toolset import BoundTool, ToolResult

_MAX_REQUEST_BYTES = 64 * MIB


@asynccontextmanager
async def lend(bound_tools: Iterable[BoundTool]) -> AsyncIterator[LentTools]:
    """Serves the tools. On leaving, it stops every tool that is still running."""
    lender = _Lender(bound_tools)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(lender.serve(listener))
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            yield LentTools(url, {"Authorization": lender.authorization})
        finally:
            await lender.stop()
            await asyncio.shield(serving)


class GuestServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The process and its signals are the worker's.


class _Lender:
    def __init__(self, bound_tools: Iterable[BoundTool]) -> None:
        self.authorization = f"Bearer {secrets.token_urlsafe()}"
        self._tools = {bound_tool.definition.name: bound_tool for bound_tool in bound_tools}
        self._running: set[asyncio.Task[ToolResult]] = set()
        self._mcp = StreamableHTTPSessionManager(
            Server(TOOL_SERVER, on_list_tools=self._list, on_call_tool=self._call),
            stateless=True,
            json_response=False,  # A stream's pings keep a long command's request alive.
            max_request_body_size=_MAX_REQUEST_BYTES,
        )
        self._http = GuestServer(
            uvicorn.Config(
                self._handle,
                interface="asgi3",
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                timeout_graceful_shutdown=1,
            )
        )

    async def serve(self, listener: socket.socket) -> None:
        async with self._mcp.run():
            await self._http.serve([listener])

    async def stop(self) -> None:
        self._http.should_exit = True
        self._tools.clear()
        for use in self._running:
            if not use.cancelling():
                use.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope["headers"]).get(b"authorization", b"")
        if not secrets.compare_digest(given, self.authorization.encode()):
            await Response(status_code=401)(scope, receive, send)
        elif scope["method"] != "POST":  # This server has nothing to say unasked.
            await Response(status_code=405)(scope, receive, send)
        else:
            await self._mcp.handle_request(scope, receive, send)

    async def _list(self, context: object, params: object) -> types.ListToolsResult:
        definitions = (bound_tool.definition for bound_tool in self._tools.values())
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=tool.parameters_json_schema,
                )
                for tool in definitions
            ]
        )

    async def _call(
        self, context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in self._tools:
            return _result(f"there is no tool {params.name}", failed=True)
        # A task of its own, so that `stop` can wait for it.
        use = asyncio.create_task(self._tools[params.name].use(params.arguments or {}))
        self._running.add(use)
        use.add_done_callback(self._running.discard)
        await asyncio.wait([use])
        if use.cancelled():
            return _result("the call has ended", failed=True)
        try:
            return _result(use.result(), failed=False)
        except ToolFailed as error:
            return _result(error.message, failed=True)


def _result(result: ToolResult, *, failed: bool) -> types.CallToolResult:
    if isinstance(result, str):
        return types.CallToolResult(content=[types.TextContent(text=result)], is_error=failed)
    if not result.is_image:  # MCP has no kind of content for a document that a model is to read.
        return _result("a PDF cannot be shown here; extract its text with a command", failed=True)
    image = types.ImageContent(data=result.base64, mime_type=result.media_type)
    return types.CallToolResult(content=[image])
