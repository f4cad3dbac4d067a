"""An endpoint on loopback that plays a script, in Anthropic's Messages or OpenAI's Responses API.

Each request gets the script's next step, and the last step repeats. Every answer reports 10 input
and 5 output tokens.
"""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from workflow_engine.providers.coding.tool_server import GuestServer

Json = dict[str, Any]


@dataclass(frozen=True)
class Say:
    text: str
    cut_off: bool = False
    dropped: bool = False
    """Whether the stream ends before its last two events."""


@dataclass(frozen=True)
class Use:
    """Calls the tool whose name ends in `tool`, or `tool` itself if there is none."""

    tool: str
    arguments: Json | str


@dataclass(frozen=True)
class Refuse:
    status: int
    kind: str
    message: str
    headers: dict[str, str] | None = None


Step = Say | Use | Refuse


@dataclass
class Exchange:
    """What the endpoint was sent."""

    bodies: list[Json] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)

    @property
    def text(self) -> str:
        return json.dumps(self.bodies, ensure_ascii=False)

    @property
    def tools(self) -> set[str]:
        return {name for _, name in _tools(self.bodies[0])}


@asynccontextmanager
async def play(script: Sequence[Step], exchange: Exchange) -> AsyncIterator[str]:
    """Gives the endpoint's origin."""

    async def answer(request: Request) -> Response:
        step = script[min(len(exchange.bodies), len(script) - 1)]
        exchange.bodies.append(body := await request.json())
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        exchange.keys.update(filter(None, [request.headers.get("x-api-key"), bearer]))
        if isinstance(step, Refuse):
            error = {"type": step.kind, "code": step.kind, "message": step.message}
            return JSONResponse({"type": "error", "error": error}, step.status, step.headers)
        identifier = f"id_{len(exchange.bodies)}"
        if not body.get("stream"):
            return JSONResponse(_message(step, body, identifier))
        speak = _messages if "messages" in body else _responses
        events = speak(step, body, identifier)
        if isinstance(step, Say) and step.dropped:
            del events[-2:]
        stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        return Response(stream, media_type="text/event-stream")

    async def refuse_for_a_cloud(request: Request) -> Response:
        exchange.keys.add(request.headers.get("authorization", "").removeprefix("Bearer "))
        return JSONResponse({"message": "the mock speaks no cloud's protocol"}, 400)

    routes = [Route(path, answer, methods=["POST"]) for path in ("/v1/messages", "/v1/responses")]
    routes.append(Route("/cloud/{path:path}", refuse_for_a_cloud, methods=["POST"]))
    server = GuestServer(uvicorn.Config(Starlette(routes=routes), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving


def _tools(body: Json) -> Iterator[tuple[str | None, str]]:
    """Each tool's namespace and name."""
    for holder in (body, *body.get("input", [])):
        for tool in holder.get("tools", []):
            if tool.get("type") == "namespace":
                yield from ((tool["name"], inner["name"]) for inner in tool["tools"])
            else:
                yield None, tool.get("name") or tool["type"]


def _find(body: Json, tool: str) -> tuple[str | None, str]:
    return next((found for found in _tools(body) if found[1].endswith(tool)), (None, tool))


def _message(step: Say | Use, body: Json, identifier: str) -> Json:
    if isinstance(step, Say):
        block: Json = {"type": "text", "text": step.text}
        reason = "max_tokens" if step.cut_off else "end_turn"
    else:
        name = _find(body, step.tool)[1]
        block = {"type": "tool_use", "id": identifier, "name": name, "input": step.arguments}
        reason = "tool_use"
    return {
        "id": identifier,
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [block],
        "stop_reason": reason,
        "usage": {"input_tokens": 10, "output_tokens": 5},
    }


def _messages(step: Say | Use, body: Json, identifier: str) -> list[Json]:
    message = _message(step, body, identifier)
    [block], reason = message["content"], message["stop_reason"]
    if isinstance(step, Say):
        delta = {"type": "text_delta", "text": step.text}
        block["text"] = ""
    else:
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
        block["input"] = {}
    usage = {"input_tokens": 10, "output_tokens": 1}
    message |= {"content": [], "stop_reason": None, "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]


def _responses(step: Say | Use, body: Json, identifier: str) -> list[Json]:
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    last: Json = {"type": "response.completed", "response": {"id": identifier, "usage": usage}}
    if isinstance(step, Use):
        item = _call(step, body) | {"call_id": identifier}
    else:
        content = [{"type": "output_text", "text": step.text}]
        item = {"type": "message", "role": "assistant", "id": identifier, "content": content}
        if step.cut_off:
            last["type"] = "response.incomplete"
            last["response"]["incomplete_details"] = {"reason": "max_output_tokens"}
    return [
        {"type": "response.created", "response": {"id": identifier}},
        {"type": "response.output_item.done", "item": item},
        last,
    ]


def _call(step: Use, body: Json) -> Json:
    namespace, name = _find(body, step.tool)
    arguments = json.dumps(step.arguments)
    if ("functions", "exec") in _tools(body) and namespace is None:
        # Codex's newer models reach their tools through JavaScript.
        found = f"ALL_TOOLS.find(tool => tool.name.endsWith({json.dumps(name)})).name"
        code = f"text(await tools[{found}]({arguments}))"
        return {"type": "custom_tool_call", "name": "exec", "input": code}
    return {"type": "function_call", "namespace": namespace, "name": name, "arguments": arguments}
