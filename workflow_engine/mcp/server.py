"""The tools on stdin and stdout, until the host closes them."""

import asyncio
from importlib.metadata import version
from itertools import count
from typing import Any, Unpack

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from workflow_engine.api import Engine
from workflow_engine.client.options import Grant
from workflow_engine.tool.replies import Reply
from workflow_engine.tool.requests import REQUESTS
from workflow_engine.tool.tools import WorkflowTools


async def serve(engine: Engine, **grant: Unpack[Grant]) -> None:
    handlers = _Handlers(WorkflowTools(engine, **grant))
    server = Server(
        "wfe",
        version=version("workflow-engine"),
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
    )
    server.add_notification_handler(
        "notifications/cancelled", types.CancelledNotificationParams, handlers.cancel
    )
    # While it serves, the SDK sends whatever else is written to stdout to stderr.
    async with engine, stdio_server() as (incoming, outgoing):
        try:
            await server.run(incoming, outgoing, server.create_initialization_options())
        finally:
            await handlers.close()


class _Handlers:
    """The SDK interrupts a handler both when its call is cancelled and when the host leaves.
    Only the first may cancel a run, so each call is a task that the SDK cannot reach."""

    def __init__(self, tools: WorkflowTools) -> None:
        self._tools = tools
        self._calls: dict[asyncio.Task[Reply], str] = {}

    async def list_tools(self, context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=tool.input_schema,
                    annotations=types.ToolAnnotations(read_only_hint=tool.is_read_only),
                )
                for tool in await self._tools.definitions()
            ]
        )

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in REQUESTS:  # MCP makes this a fault of the protocol, not of a tool.
            raise MCPError(types.INVALID_PARAMS, f"no tool is {params.name!r}")
        steps = count(1)  # Progress must rise, and a script's total is not known.

        async def report(line: str) -> None:
            await context.session.report_progress(next(steps), message=line)

        call = asyncio.create_task(self._tools.call(params.name, params.arguments or {}, report))
        self._calls[call] = str(context.request_id)
        call.add_done_callback(self._calls.pop)
        reply = await asyncio.shield(call)
        return types.CallToolResult(
            content=[types.TextContent(text=reply.text)],
            structured_content=reply.data,
            is_error=reply.is_error,
        )

    async def cancel(self, context: object, params: types.CancelledNotificationParams) -> None:
        for call, request_id in self._calls.items():
            if request_id == str(params.request_id):
                call.cancel()

    async def close(self) -> None:
        """Sees the cancels through, and leaves every other run going."""
        cancelled = [call for call in self._calls if call.cancelling()]
        await asyncio.gather(*cancelled, return_exceptions=True)
        self._tools.let_go()
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
