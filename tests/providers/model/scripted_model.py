"""A chat-completions server on loopback whose replies come from a function of each request."""

import json
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from tests.support.loopback import LoopbackServer

Json = dict[str, Any]
OVERFLOW = {"error": {"code": "context_length_exceeded", "message": "maximum context length"}}


def says(text: str | None, finish: str = "stop") -> Json:
    return {"finish_reason": finish, "message": {"role": "assistant", "content": text}}


def uses(*calls: tuple[str, Any], finish: str = "tool_calls") -> Json:
    """Each call is a tool's name and its arguments. A string is sent as it is."""
    functions = [
        {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}
        for name, given in calls
    ]
    return {"finish_reason": finish, "message": {"role": "assistant", "tool_calls": functions}}


def turn_of(request: Json) -> int:
    return sum(message["role"] == "assistant" for message in request["messages"])


def texts(request: Json, role: str) -> list[str]:
    contents = [message["content"] for message in request["messages"] if message["role"] == role]
    return [content if isinstance(content, str) else json.dumps(content) for content in contents]


class ScriptedModel:
    """A context manager. Given a list, it answers turn N with item N, or else with the last."""

    def __init__(self, script: Callable[[Json], Json] | list[Json]) -> None:
        self.requests: list[Json] = []
        self.input_tokens: Callable[[Json], int] = lambda _: 10
        self._script = script

    def __enter__(self) -> Self:
        model = self

        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *_: Any) -> None:
                pass

            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                status, kind, body = model._respond(request)
                self.send_response(status)
                self.send_header("content-type", kind)
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

        self._server = LoopbackServer(Handler)
        self.base_url = f"{self._server.url}/v1"
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def _respond(self, request: Json) -> tuple[int, str, str]:
        self.requests.append(request)
        script, turn = self._script, turn_of(request)
        choice = script(request) if callable(script) else script[min(turn, len(script) - 1)]
        if "error" in choice:
            return 400, "application/json", json.dumps(choice)
        message = dict(choice["message"])
        if functions := message.get("tool_calls"):
            message["tool_calls"] = [
                {"index": n, "id": f"call_{turn}_{n}", "type": "function", "function": function}
                for n, function in enumerate(functions)
            ]
        read = self.input_tokens(request)
        usage = {"prompt_tokens": read, "completion_tokens": 5, "total_tokens": read + 5}
        reply = {"id": "mock", "created": 1, "model": request["model"], "usage": usage}
        ending = {"index": 0, "finish_reason": choice["finish_reason"]}
        if request.get("stream"):
            reply |= {"object": "chat.completion.chunk", "choices": [ending | {"delta": message}]}
            return 200, "text/event-stream", f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n"
        reply |= {"object": "chat.completion", "choices": [ending | {"message": message}]}
        return 200, "application/json", json.dumps(reply)
