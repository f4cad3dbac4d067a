"""The tools on stdin and stdout, until the host closes them."""

from importlib.metadata import version
from itertools import count
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from workflow_engine.api import Engine
from workflow_engine.mcp.requests import REQUESTS
from workflow_engine.mcp.tools import WorkflowTools


async def serve(engine: Engine, tools: WorkflowTools) -> None:
    # A host that times out sends the same cancel as a user does, so neither may stop a run.
    tools.let_go()
    handlers = _Handlers(tools)
    server = Server(
        "wfe",
        version=version("workflow-engine"),
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
    )
    # While it serves, the SDK sends whatever else is written to stdout to stderr.
    async with engine, stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


class _Handlers:
    def __init__(self, tools: WorkflowTools) -> None:
        self._tools = tools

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

        reply = await self._tools.call(params.name, params.arguments or {}, report)
        return types.CallToolResult(
            content=[types.TextContent(text=reply.text)],
            structured_content=reply.data,
            is_error=reply.is_error,
        )
