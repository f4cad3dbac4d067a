"""A mock of Anthropic's Messages API that charges the published prices of Claude Sonnet 4.6.

A token is 4 characters. The cache follows the vendor's documented rules: at most 4 breakpoints, an
entry of at least 1,024 tokens at each, found by looking back 20 blocks, readable once the response
that wrote it has begun, and kept for 5 minutes or an hour from its last use.

A prompt that holds `steps(...)` makes the model use those tools, one a turn. It then answers with a
hash of all the text that it was shown, so an answer changes if and only if its inputs do.
"""

import hashlib
import json
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from tests.support.loopback import LoopbackServer

Json = dict[str, Any]
MODEL = "claude-sonnet-4-6"
DOLLARS_A_MILLION = {"fresh": 3, "read": 0.3, "5m": 3.75, "1h": 6, "output": 15}
_SECONDS_KEPT = {"5m": 300, "1h": 3600}
_MAX_BREAKPOINTS, _MIN_TOKENS, _LOOK_BACK, _OUTPUT_TOKENS = 4, 1024, 20, 100
_STEPS = re.compile(r"<steps>(.*?)</steps>")


def steps(*uses: tuple[str, Json]) -> str:
    return f"<steps>{json.dumps(uses)}</steps>"


@dataclass(frozen=True)
class Charge:
    request: Json
    tokens: Counter[str]

    @property
    def prompt(self) -> str:
        return _prompt_of(self.request)


@dataclass
class _Entry:
    readable_at: float
    used_at: float
    seconds_kept: int


class PricedModel:
    """A context manager that serves on loopback. Each response begins after `latency` seconds."""

    def __init__(self, latency: float = 0.3) -> None:
        self.charges: list[Charge] = []
        self.latency = latency
        self._entries: dict[bytes, _Entry] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._server = LoopbackServer(_Handler, self)
        self.url = self._server.url
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    @property
    def settings(self) -> str:
        return (
            f'model = "priced"\n[models.priced]\nid = "anthropic:{MODEL}"\n'
            f'base_url = "{self.url}"\napi_key_env = "MOCK_KEY"\n'
        )

    @property
    def tokens(self) -> Counter[str]:
        return sum((charge.tokens for charge in self.charges), Counter[str]())

    @property
    def dollars(self) -> float:
        return sum(DOLLARS_A_MILLION[kind] * count for kind, count in self.tokens.items()) / 1e6

    @property
    def dollars_uncached(self) -> float:
        """Returns what the same requests would have cost with no breakpoints."""
        output, prices = self.tokens["output"], DOLLARS_A_MILLION
        return ((self.tokens.total() - output) * prices["fresh"] + output * prices["output"]) / 1e6

    def age_cache(self, seconds: float) -> None:
        for entry in self._entries.values():
            entry.readable_at -= seconds
            entry.used_at -= seconds

    def charge(self, request: Json) -> Counter[str]:
        blocks = _blocks_of(request)
        marks = {index: block.get("cache_control") for index, block in enumerate(blocks)}
        marks[len(blocks) - 1] = marks[len(blocks) - 1] or request.get("cache_control")
        ttls = {index: mark.get("ttl", "5m") for index, mark in marks.items() if mark}
        if len(ttls) > _MAX_BREAKPOINTS:
            raise ValueError(f"{len(ttls)} blocks have cache_control")
        if any(block.get("type") == "text" and not block["text"].strip() for block in blocks):
            raise ValueError("a text block is blank")
        with self._lock:
            tokens = self._use_cache(_prefixes_of(request["model"], blocks), ttls)
            tokens["output"] = _OUTPUT_TOKENS
            self.charges.append(Charge(request, tokens))
        return tokens

    def _use_cache(self, prefixes: list[tuple[bytes, int]], ttls: dict[int, str]) -> Counter[str]:
        now, tokens = time.monotonic(), Counter[str]()
        self._entries = {
            key: entry
            for key, entry in self._entries.items()
            if now < entry.used_at + entry.seconds_kept
        }
        for index in ttls:
            for key, size in prefixes[max(index - _LOOK_BACK, 0) : index + 1]:
                if (entry := self._entries.get(key)) and entry.readable_at <= now:
                    entry.used_at, tokens["read"] = now, max(tokens["read"], size)
        for index, ttl in ttls.items():
            key, size = prefixes[index]
            if size >= _MIN_TOKENS and size > tokens.total():
                tokens[ttl] += size - tokens.total()
                self._entries.setdefault(key, _Entry(now + self.latency, now, _SECONDS_KEPT[ttl]))
        tokens["fresh"] = prefixes[-1][1] - tokens.total()
        return tokens


def _as_blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _blocks_of(request: Json) -> list[Json]:
    said = [block for message in request["messages"] for block in _as_blocks(message["content"])]
    return [*request.get("tools", []), *_as_blocks(request.get("system")), *said]


def _prefixes_of(model: str, blocks: list[Json]) -> list[tuple[bytes, int]]:
    """Returns the hash and the tokens of the request as far as each of its blocks."""
    prefixes, key, length = [], model.encode(), 0
    for block in blocks:
        content = json.dumps(block | {"cache_control": None}, sort_keys=True)
        key = hashlib.sha256(key + content.encode()).digest()
        length += len(block.get("text") or content)
        prefixes.append((key, length // 4))
    return prefixes


def _prompt_of(request: Json) -> str:
    return "".join(part.get("text", "") for part in _as_blocks(request["messages"][0]["content"]))


def _reply_to(request: Json) -> Json:
    planned = _STEPS.findall(_prompt_of(request))
    turn = sum(message["role"] == "assistant" for message in request["messages"])
    if planned and turn < len(uses := json.loads(planned[-1])):
        name, arguments = uses[turn]
        return {"type": "tool_use", "id": f"toolu_{turn}", "name": name, "input": arguments}
    shown = "".join(
        block.get("text") or json.dumps(block.get("content") or block.get("name"))
        for block in _blocks_of(request)
    )
    answer = hashlib.sha256((request["model"] + shown).encode()).hexdigest()[:12]
    if any(tool["name"] == "final_result" for tool in request.get("tools", [])):
        return {"type": "tool_use", "id": "toolu_z", "name": "final_result", "input": {"a": answer}}
    return {"type": "text", "text": answer}


def _events_of(request: Json, tokens: Counter[str]) -> list[tuple[str, Json]]:
    usage = {
        "input_tokens": tokens["fresh"],
        "cache_read_input_tokens": tokens["read"],
        "cache_creation_input_tokens": tokens["5m"] + tokens["1h"],
        "cache_creation": {f"ephemeral_{ttl}_input_tokens": tokens[ttl] for ttl in _SECONDS_KEPT},
        "output_tokens": tokens["output"],
    }
    message = {"id": f"msg_{time.monotonic_ns()}", "type": "message", "role": "assistant"}
    message |= {"model": request["model"], "content": [], "usage": usage}
    block = _reply_to(request)
    if block["type"] == "text":
        delta, block["text"] = {"type": "text_delta", "text": block["text"]}, ""
    else:
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        block["input"] = {}
    reason = "end_turn" if block["type"] == "text" else "tool_use"
    return [
        ("message_start", {"message": message}),
        ("content_block_start", {"index": 0, "content_block": block}),
        ("content_block_delta", {"index": 0, "delta": delta}),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": {"stop_reason": reason}, "usage": usage}),
        ("message_stop", {}),
    ]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] != "/v1/messages":
            return self._refuse(404, "there is no such route")
        try:
            tokens = self.server.mock.charge(request)
        except ValueError as error:
            return self._refuse(400, str(error))
        time.sleep(self.server.mock.latency)
        events = (
            f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"
            for kind, fields in _events_of(request, tokens)
        )
        return self._send(200, "text/event-stream", "".join(events))

    def _refuse(self, status: int, message: str) -> None:
        error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
        self._send(status, "application/json", json.dumps(error))

    def _send(self, status: int, content_type: str, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body := text.encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
