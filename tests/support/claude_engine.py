"""Runs scripts in Claude Code's own workflow engine, to learn what they mean there.

One Claude Code process runs them all, with a mock model, in a network namespace that has only
loopback. Each subagent answers "ok", or `{"ok": true}` if it has a schema. One whose prompt holds
`[[model]]` answers with its model's id, and `[[fail]]` gets an error from the endpoint.
"""

import json
import subprocess
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from tests.support.loopback import LoopbackServer
from tests.support.provider_lab import KEY, in_namespace

Json = dict[str, Any]
_ORDER = "Run the scripts under test."


def run_in_claude_code(claude: Path, folder: Path, scripts: dict[str, str]) -> dict[str, Any]:
    """Runs the scripts in `folder`, and returns their outcomes by name.

    An outcome is the script's result, "error", or "refused" if the script never started.
    """
    calls = [{"script": text} for text in scripts.values()]
    outcomes = dict(outcomes_of(run_offline(__name__, "main", folder, [str(claude), calls])))
    return {name: outcomes[f"call_{index}"] for index, name in enumerate(scripts)}


def run_offline(module: str, function: str, folder: Path, arguments: list[Any]) -> str:
    """Calls a function with only loopback and a home of its own, and returns what it printed."""
    (home := folder / "claude-home").mkdir(exist_ok=True)
    env = {"HOME": str(home), "TMPDIR": str(home), "PATH": "/usr/bin:/bin"}
    code = f"""import json, sys, {module}, tests.support.provider_lab as lab
lab.raise_loopback()
{module}.{function}(*json.load(sys.stdin))"""
    return subprocess.run(
        in_namespace(code),
        input=json.dumps(arguments),
        cwd=folder,
        env=env | {"PYTHONPATH": str(Path(__file__).parents[2])},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def prompt_claude(claude: str, base_url: str, prompt: str, *more_flags: str) -> str:
    """Returns Claude Code's events, a line for each. Call it only under `run_offline`."""
    variables = [
        f"ANTHROPIC_BASE_URL={base_url}",
        f"ANTHROPIC_API_KEY={KEY}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
    ]
    flags = ["--allowedTools", "Workflow,Read", "--verbose", "--output-format", "stream-json"]
    command = ["env", *variables, claude, "-p", prompt, *flags, *more_flags]
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)


def outcomes_of(events: str) -> Iterator[tuple[str, Any]]:
    """Yields the id of each use of the Workflow tool, and its outcome."""
    for event in map(json.loads, filter(None, events.split("\n"))):
        if event.get("subtype") == "task_notification":
            if event["status"] == "completed":
                written = json.loads(Path(event["output_file"]).read_text())
                yield event["tool_use_id"], written.get("result")
            else:
                yield event["tool_use_id"], "error"
        elif event["type"] == "user":
            for block in event["message"]["content"]:
                if isinstance(block, dict) and block.get("is_error"):
                    yield block["tool_use_id"], "refused"


def main(claude: str, calls: list[Json]) -> None:
    _Model.calls = calls
    server = LoopbackServer(_Model)
    print(prompt_claude(claude, server.url, _ORDER))


class _Model(BaseHTTPRequestHandler):
    calls: list[Json]

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        blocks = self._answer(request)
        events = _stream(request["model"], blocks) if blocks else []
        text = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        self.send_response(200 if blocks else 400)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(text.encode())

    def _answer(self, request: Json) -> list[Json]:
        tools = {tool["name"] for tool in request.get("tools", [])}
        prompt = json.dumps([each for each in request["messages"] if each["role"] == "user"][:1])
        is_first_turn = all(message["role"] != "assistant" for message in request["messages"])
        if is_first_turn and "Workflow" in tools and _ORDER in prompt:
            return [_use(f"call_{n}", "Workflow", call) for n, call in enumerate(self.calls)]
        if is_first_turn and "[[fail]]" in prompt:
            return []
        if is_first_turn and "StructuredOutput" in tools:
            return [_use("answer", "StructuredOutput", {"ok": True})]
        return [{"type": "text", "text": request["model"] if "[[model]]" in prompt else "ok"}]

    def log_message(self, *_: object) -> None:
        pass


def _use(identifier: str, tool: str, arguments: Json) -> Json:
    return {"type": "tool_use", "id": identifier, "name": tool, "input": arguments}


def _stream(model: str, blocks: list[Json]) -> Iterator[Json]:
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": "m", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if blocks[0]["type"] == "text" else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}
