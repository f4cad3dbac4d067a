"""A mock of the batch APIs of Anthropic, OpenAI and Gemini, on one loopback port.

It has no route for a live request. A prompt that holds `steps(...)` makes the model use those
tools, one a turn. It then answers with each word of the form `MARK-x` that it has been shown.
Results come in reverse order. A batch is billed when it ends, for the requests that it ran.
"""

import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from tests.support.loopback import LoopbackServer
from tests.support.priced_model import MODEL, Json, PricedModel

MODELS = {
    "anthropic": f"anthropic:{MODEL}",
    "openai": "openai:gpt-5",
    "google": "google:gemini-2.5-flash",
}
# Half of the published dollars for a million tokens in and out. Anthropic's are `PricedModel`'s.
_BATCH_PRICES = {"openai": (0.625, 5), "google": (0.15, 1.25)}
_OUTPUT_TOKENS = 100
_CREATED = "2026-01-01T00:00:00Z"
_ERRORS = {
    "invalid": (400, "invalid_request_error", 3, "the mock dislikes this request"),
    "too long": (400, "invalid_request_error", 3, "prompt is too long: 9 tokens > 8 maximum"),
    "overloaded": (503, "overloaded_error", 14, "the mock is overloaded"),
}


@dataclass
class Batch:
    id: str
    vendor: str
    requests: dict[str, Json]
    input_file: str = ""
    is_cancelled: bool = False
    errors: list[Json] = field(default_factory=list)
    """Why OpenAI has refused its file."""
    outcomes: dict[str, Json | str] | None = None
    """Once it has ended, each request's response or what became of it."""


class BatchVendors:
    """A context manager. A batch ends at its first check, unless `is_holding`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.files: dict[str, str] = {}
        self.batches: list[Batch] = []
        self._first = 0
        self.reset()

    def reset(self) -> None:
        self._first += len(self.batches)
        self.batches = []
        self.is_holding = False
        self.fate: Callable[[str], str | None] = lambda text: None
        """Takes a request's JSON, and returns `expired`, `canceled`, a key of _ERRORS or None."""
        self.on_create: Callable[[Batch], int | None] = lambda batch: None
        """Returns the status with which to refuse a batch, if any."""
        self.anthropic = PricedModel(latency=0)
        self.answered: list[str] = []
        self._dollars = 0.0

    def __enter__(self) -> Self:
        self._server = LoopbackServer(_Handler, self)
        self.url = self._server.url
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    @property
    def settings(self) -> str:
        return 'model = "anthropic"\n' + "".join(
            f'[models.{vendor}]\nid = "{model}"\napi_key_env = "MOCK_KEY"\n'
            f'base_url = "{self.url}/{vendor}"\n'
            for vendor, model in MODELS.items()
        )

    @property
    def dollars(self) -> float:
        return self._dollars + self.anthropic.dollars / 2

    @property
    def sizes(self) -> list[int]:
        return [len(batch.requests) for batch in self.batches]

    def create(self, vendor: str, requests: dict[str, Json], input_file: str = "") -> Batch:
        batch = Batch(f"batch{self._first + len(self.batches)}", vendor, requests, input_file)
        if status := self.on_create(batch):
            raise _RefusedError(status)
        self.batches.append(batch)
        return batch

    def check(self, batch_id: str, *, cancel: bool = False) -> Batch:
        if not (batch := next((b for b in self.batches if b.id == batch_id), None)):
            raise _RefusedError(404)
        batch.is_cancelled |= cancel
        if batch.outcomes is None and (batch.is_cancelled or not self.is_holding):
            requests = [] if batch.errors else reversed(batch.requests.items())
            batch.outcomes = {name: self._run(batch.vendor, body) for name, body in requests}
        return batch

    def store(self, lines: list[Json] | str) -> str:
        name = f"file{len(self.files)}"
        self.files[name] = lines if isinstance(lines, str) else "\n".join(map(json.dumps, lines))
        return name

    def _run(self, vendor: str, request: Json) -> Json | str:
        text = json.dumps(request)
        if fate := self.fate(text):
            return fate
        self.answered.append(text)
        use, answer = _next_step(text), " ".join(re.findall(r"MARK-\w+", text)) or "Done."
        if vendor == "anthropic":
            return _anthropic_message(self.anthropic.charge(request), use, answer)
        tokens, (price_in, price_out) = len(text) // 4, _BATCH_PRICES[vendor]
        self._dollars += (tokens * price_in + _OUTPUT_TOKENS * price_out) / 1e6
        return (_openai_response if vendor == "openai" else _gemini_response)(tokens, use, answer)


ToolUse = tuple[str, str, Json]


def _next_step(text: str) -> ToolUse | None:
    planned = re.search(r"<steps>(.*?)</steps>", text)
    uses = json.loads(json.loads(f'"{planned[1]}"')) if planned else []
    turn = len(re.findall(r'"(?:tool_result|function_call_output|functionResponse)"', text))
    return (f"call_{turn}", *uses[turn]) if turn < len(uses) else None


def _anthropic_message(tokens: Any, use: ToolUse | None, answer: str) -> Json:
    block: Json = {"type": "text", "text": answer}
    if use:
        block = {"type": "tool_use", "id": use[0], "name": use[1], "input": use[2]}
    usage = {
        "input_tokens": tokens["fresh"],
        "output_tokens": tokens["output"],
        "cache_read_input_tokens": tokens["read"],
        "cache_creation_input_tokens": tokens["5m"] + tokens["1h"],
        "cache_creation": {f"ephemeral_{ttl}_input_tokens": tokens[ttl] for ttl in ("5m", "1h")},
        "service_tier": "batch",
    }
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": MODEL}
    reason = "tool_use" if use else "end_turn"
    return message | {"content": [block], "stop_reason": reason, "usage": usage}


def _openai_response(tokens: int, use: ToolUse | None, answer: str) -> Json:
    content = [{"type": "output_text", "text": answer, "annotations": []}]
    item: Json = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
    if use:
        item = {"type": "function_call", "id": f"fc_{use[0]}", "call_id": use[0], "name": use[1]}
        item["arguments"] = json.dumps(use[2])
    usage = {"input_tokens": tokens, "output_tokens": _OUTPUT_TOKENS}
    response = {"id": "resp_1", "object": "response", "created_at": 1, "status": "completed"}
    return response | {"model": "gpt-5", "output": [item | {"status": "completed"}], "usage": usage}


def _gemini_response(tokens: int, use: ToolUse | None, answer: str) -> Json:
    part = {"functionCall": {"name": use[1], "args": use[2]}} if use else {"text": answer}
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": _OUTPUT_TOKENS},
        "modelVersion": "gemini-2.5-flash",
    }


class _RefusedError(Exception):
    pass


class _Handler(BaseHTTPRequestHandler):
    def _serve(self) -> None:
        self.vendors, self.extra_headers = self.server.mock, {}
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        vendor, *route = re.split("[/:]", self.path.partition("?")[0].strip("/"))
        try:
            with self.vendors.lock:
                reply = {} if self.command == "DELETE" else getattr(self, f"_{vendor}")(route, body)
            status = 200
        except _RefusedError as refused:
            [status] = refused.args
            reply = {"error": {"code": status, "message": "the mock refuses"}}
        data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        kind = "application/octet-stream" if isinstance(reply, str) else "application/json"
        headers = {"Content-Type": kind, "Content-Length": str(len(data)), **self.extra_headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_DELETE = _serve

    def log_message(self, *_: object) -> None:
        pass

    def _lines(self, name: str) -> list[Json]:
        return list(map(json.loads, self.vendors.files[name].splitlines()))

    def _anthropic(self, route: list[str], body: str) -> Json | str:
        match route:
            case ["v1", "messages", "batches"]:
                requests = {r["custom_id"]: r["params"] for r in json.loads(body)["requests"]}
                batch = self.vendors.create("anthropic", requests)
            case ["v1", "messages", "batches", name, "results"]:
                outcomes = (self.vendors.check(name).outcomes or {}).items()
                return "".join(f"{json.dumps(_anthropic_line(*item))}\n" for item in outcomes)
            case ["v1", "messages", "batches", name, *verb]:
                batch = self.vendors.check(name, cancel=verb == ["cancel"])
            case _:
                raise _RefusedError(404)
        counts = dict.fromkeys(("succeeded", "errored", "canceled", "expired"), 0)
        return {
            "id": batch.id,
            "type": "message_batch",
            "created_at": _CREATED,
            "processing_status": "in_progress" if batch.outcomes is None else "ended",
            "request_counts": counts | {"processing": len(batch.requests)},
            "results_url": f"{self.vendors.url}/anthropic/v1/messages/batches/{batch.id}/results",
        }

    def _openai(self, route: list[str], body: str) -> Json | str:
        match route:
            case ["files"]:
                lines = re.findall(r'^\{"custom_id".*\}', body, re.MULTILINE)
                return {"id": self.vendors.store("\n".join(lines)), "object": "file"}
            case ["files", name, "content"]:
                return self.vendors.files[name]
            case ["batches"]:
                name = json.loads(body)["input_file_id"]
                requests = {line["custom_id"]: line["body"] for line in self._lines(name)}
                batch = self.vendors.create("openai", requests, name)
            case ["batches", name, *verb]:
                batch = self.vendors.check(name, cancel=verb == ["cancel"])
            case _:
                raise _RefusedError(404)
        reply = {"id": batch.id, "created_at": 1, "input_file_id": batch.input_file}
        if batch.outcomes is None:
            return reply | {"status": "in_progress"}
        if batch.errors:
            return reply | {"status": "failed", "errors": {"data": batch.errors}}
        lines = [_openai_line(*item) for item in batch.outcomes.items()]
        good = [line for line in lines if line.get("response", {}).get("status_code") == 200]
        return reply | {
            "status": "cancelled" if batch.is_cancelled else "completed",
            "output_file_id": self.vendors.store(good),
            "error_file_id": self.vendors.store([line for line in lines if line not in good]),
        }

    def _google(self, route: list[str], body: str) -> Json | str:
        match route:
            case ["upload", "v1beta", "files"]:
                self.extra_headers = {"X-Goog-Upload-URL": f"{self.vendors.url}/google/content"}
                return {}
            case [*_, "content"]:
                self.extra_headers = {"X-Goog-Upload-Status": "final"}
                return {"file": {"name": f"files/{self.vendors.store(body)}"}}
            case ["v1beta", "files", name, "download"]:
                return self.vendors.files[name]
            case ["v1beta", "models", _, "batchGenerateContent"]:
                name = json.loads(body)["batch"]["inputConfig"]["fileName"].removeprefix("files/")
                requests = {line["key"]: line["request"] for line in self._lines(name)}
                batch = self.vendors.create("google", requests)
            case ["v1beta", "batches", name, *verb]:
                batch = self.vendors.check(name, cancel=verb == ["cancel"])
            case _:
                raise _RefusedError(404)
        metadata: Json = {"state": "BATCH_STATE_RUNNING", "createTime": _CREATED}
        if batch.outcomes is not None:
            # A request that did not run has no line, and a job that ran none has no file.
            ran = {
                name: o for name, o in batch.outcomes.items() if o not in ("expired", "canceled")
            }
            state = "SUCCEEDED" if len(ran) == len(batch.requests) else "EXPIRED"
            metadata["state"] = f"BATCH_STATE_{'CANCELLED' if batch.is_cancelled else state}"
            if ran:
                name = self.vendors.store([_gemini_line(*item) for item in ran.items()])
                metadata["output"] = {"responsesFile": f"files/{name}"}
        return {"name": f"batches/{batch.id}", "metadata": metadata}


def _anthropic_line(name: str, outcome: Json | str) -> Json:
    result: Json = {"type": outcome}
    if isinstance(outcome, dict):
        result = {"type": "succeeded", "message": outcome}
    elif outcome in _ERRORS:
        _, kind, _, message = _ERRORS[outcome]
        error = {"type": "error", "error": {"type": kind, "message": message}}
        result = {"type": "errored", "error": error}
    return {"custom_id": name, "result": result}


def _openai_line(name: str, outcome: Json | str) -> Json:
    if isinstance(outcome, dict):
        return {"custom_id": name, "response": {"status_code": 200, "body": outcome}}
    if outcome in _ERRORS:
        status, kind, _, message = _ERRORS[outcome]
        body = {"error": {"type": kind, "message": message}}
        return {"custom_id": name, "response": {"status_code": status, "body": body}}
    code = "batch_expired" if outcome == "expired" else "batch_cancelled"
    return {"custom_id": name, "error": {"code": code}}


def _gemini_line(name: str, outcome: Json | str) -> Json:
    if isinstance(outcome, dict):
        return {"key": name, "response": outcome}
    _, _, code, message = _ERRORS[outcome]
    return {"key": name, "error": {"code": code, "message": message}}
