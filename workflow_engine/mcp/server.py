"""The tools on stdin and stdout, until the host closes them."""

import re
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from workflow_engine.api import Engine
from workflow_engine.mcp.questions import next_form, submit
from workflow_engine.mcp.replies import Reply
from workflow_engine.mcp.requests import REQUESTS
from workflow_engine.mcp.tools import WorkflowTools

_FORMS = types.ClientCapabilities(elicitation=types.ElicitationCapability())
_ASKED = re.compile(r"(\w+):(\d{1,12})")


async def serve(engine: Engine, tools: WorkflowTools) -> None:
    # A host that times out sends the same cancel as a user does, so neither may stop a run.
    tools.let_go()
    handlers = _Handlers(engine, tools)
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
    def __init__(self, engine: Engine, tools: WorkflowTools) -> None:
        self._engine = engine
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
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in REQUESTS:  # MCP makes this a fault of the protocol, not of a tool.
            raise MCPError(types.INVALID_PARAMS, f"no tool is {params.name!r}")
        call = _ToolCall(self._engine, self._tools, context)
        if asked := _ASKED.fullmatch(params.request_state or ""):
            await call.go_on(asked[1], int(asked[2]), (params.input_responses or {}).get("answer"))
        else:
            await call.make(params.name, params.arguments or {})
        return await call.ask_questions() or call.result()


class _ToolCall:
    def __init__(
        self, engine: Engine, tools: WorkflowTools, context: ServerRequestContext[Any]
    ) -> None:
        self._engine = engine
        self._tools = tools
        self._context = context
        self._steps = count(1)  # Progress must rise, and a script's total is not known.
        self._may_ask = context.session.check_client_capability(_FORMS)
        self._refusal: str | None = None
        self._reply = Reply("", {})

    async def make(self, name: str, arguments: dict[str, Any]) -> None:
        self._reply = await self._tools.call(name, arguments, self._report)

    async def go_on(self, run_id: str, seq: int, response: object) -> None:
        """Takes the user's response to a question, and waits for the run again."""
        if isinstance(response, types.ElicitResult) and response.action == "accept":
            entry = (response.content or {}).get("answer")
            self._refusal = await submit(self._engine, run_id, seq, entry)
        else:
            self._may_ask = False
        await self.make("workflow_result", {"runId": run_id, "wait": True})

    async def ask_questions(self) -> types.InputRequiredResult | None:
        """Asks the user, or in the newer protocol returns the request for the host to."""
        session = self._context.session
        while self._may_ask and (run_id := self._reply.waiting_run):
            if not (asked := await next_form(self._engine, run_id, self._refusal)):
                break
            seq, form = asked
            if not session.can_send_request:
                return types.InputRequiredResult(
                    input_requests={"answer": types.ElicitRequest(params=form)},
                    request_state=f"{run_id}:{seq}",
                )
            response = None
            with suppress(MCPError):
                response = await session.elicit_form(
                    form.message, form.requested_schema, self._context.request_id
                )
            await self.go_on(run_id, seq, response)
        return None

    def result(self) -> types.CallToolResult:
        return types.CallToolResult(
            content=[types.TextContent(text=self._reply.text)],
            structured_content=self._reply.data,
            is_error=self._reply.is_error,
        )

    async def _report(self, line: str) -> None:
        await self._context.session.report_progress(next(self._steps), message=line)
