"""Claude Code, through `claude --print`."""

import json
import shlex
from contextlib import suppress
from types import MappingProxyType

import genai_prices

from workflow_engine.core.results import Usage
from workflow_engine.providers.coding.agent import CodingAgent
from workflow_engine.providers.coding.faults import ProgramError
from workflow_engine.providers.coding.routes import Vendor
from workflow_engine.providers.coding.session import (
    TOOL_SERVER,
    TOOL_TIMEOUT_MS,
    Launch,
    ProgramEvent,
    Session,
    SessionConfig,
)
from workflow_engine.providers.models import CLAUDE_FAMILIES
from workflow_engine.providers.protocol import Answer, Assignment, Failure, Recorder

_ARGUMENTS = (
    "--print",
    "--verbose",
    "--output-format=stream-json",
    "--include-partial-messages",  # They carry each request's tokens as soon as it ends.
    "--no-session-persistence",
    "--permission-mode=dontAsk",
    # No settings, hooks, MCP servers or skills of the repository's. Unlike --bare, a login works.
    "--restricted",
    "--strict-mcp-config",
    "--disable-slash-commands",
)
_VARIABLES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # An @path in a prompt would read that file.
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": str(TOOL_TIMEOUT_MS),
    "MCP_TOOL_TIMEOUT": str(TOOL_TIMEOUT_MS),
    "ENABLE_TOOL_SEARCH": "false",
}
_OWN_TOOLS = "Read,Glob,Grep,Edit,Write,Bash"
_KEY = "ANTHROPIC_API_KEY"
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_*", "ANTHROPIC_BEDROCK_*", "CLAUDE_CODE_SKIP_BEDROCK_AUTH"),
    "CLAUDE_CODE_USE_VERTEX": (
        *("GOOGLE_APPLICATION_CREDENTIALS", "ANTHROPIC_VERTEX_*"),
        "CLAUDE_CODE_SKIP_VERTEX_AUTH",
    ),
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_*", "ANTHROPIC_FOUNDRY_*", "CLAUDE_CODE_SKIP_FOUNDRY_AUTH"),
}
_BUSY_PAUSES = (5, 15, 30, 60, 60, 60)
_TOTAL_INPUT = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")


class _ClaudeSession(Session):
    def __init__(self, job: SessionConfig, recorder: Recorder) -> None:
        super().__init__(job, recorder)
        self._earlier_requests = Usage()
        self._request: ProgramEvent = {}
        """The usage of the current request."""
        self._unfinished = ""
        """The start of a message that it has asked the model to go on with."""
        self._latest_text = ""
        self._error_kind = ""

    def launch(self) -> Launch:
        job, route = self.job, self.job.route
        own_tools = _OWN_TOOLS if job.workspace else ""
        options = {
            "tools": own_tools,
            "allowedTools": f"{own_tools},mcp__{TOOL_SERVER}".lstrip(","),
            "model": route.model,
            "effort": job.effort,
            "append-system-prompt-file": job.write("instructions", job.instructions),
            "mcp-config": job.write("mcp.json", json.dumps({"mcpServers": self._servers()})),
        }
        env = {
            _KEY: route.key,
            "ANTHROPIC_BASE_URL": route.base_url,
            # Run before each of the agent's commands.
            "CLAUDE_ENV_FILE": job.write("env.sh", shlex.join(["unset", _KEY, *job.secrets])),
        }
        return Launch(
            [*_ARGUMENTS, *(f"--{k}={v}" for k, v in options.items() if v is not None)],
            _VARIABLES | {name: value for name, value in env.items() if value},
            job.workspace or job.empty_folder,
            preamble="Task:\n",  # A prompt that began with a slash would be taken for a command.
        )

    def follow(self, event: ProgramEvent) -> None:
        match event:
            case {"subtype": "init", "mcp_servers": [{"status": "failed" | "needs-auth"}]}:
                self.give_up(ProgramError("it could not reach the tools that it was lent"))
            case {"type": "stream_event", "event": step}:
                self._count(step)
            case {"type": "assistant", "error": str(kind)}:  # An error, in the model's voice.
                self._error_kind = kind
            case {"type": "user", "isSynthetic": True}:  # Its result holds only what follows.
                self._unfinished, self._latest_text = self._unfinished + self._latest_text, ""
            case {"type": "assistant" | "user", "message": {"content": [*blocks]}}:
                for block in blocks:
                    self._transcribe(event["type"], block)
            # Its first retry may come with a renewed login.
            case {"subtype": "api_retry", "error_status": status} if event["attempt"] > 1:
                self.before_retry(ProgramError(f"{event['error']} (HTTP {status})", status))
            case {"type": "result"}:
                self.meter.raise_to(_total(event))
                self.ending = self._ending(event)

    def _servers(self) -> ProgramEvent:
        if not (lent := self.job.lent_tools):
            return {}
        return {TOOL_SERVER: {"type": "http", "url": lent.url, "headers": lent.headers}}

    def _count(self, step: ProgramEvent) -> None:
        match step:
            case {"type": "message_start", "message": {"model": model, "usage": usage}}:
                self.meter.model, self._earlier_requests = model, self.meter.total
                self._request = usage
            case {"type": "message_delta", "usage": usage}:  # Its counts replace earlier ones.
                self._request |= {key: count for key, count in usage.items() if count}
            case _:
                return
        total = self._earlier_requests + _priced(self._request, self.meter.model)
        self.meter.raise_to(total, _written_for_an_hour(self._request))

    def _transcribe(self, speaker: str, block: ProgramEvent) -> None:
        match block:
            case {"type": "text", "text": text} if speaker == "assistant":
                self.say(text)
                self._latest_text = text
            case {"type": "tool_use", "name": tool, "input": arguments}:
                self.note_call(tool, arguments)
                self._unfinished = self._latest_text = ""
            case {"type": "tool_result"}:
                self.note_result(block.get("content"))

    def _ending(self, result: ProgramEvent) -> str | ProgramError:
        text = result.get("result") or "; ".join(result.get("errors", []))
        if result.get("is_error") or result.get("subtype") != "success":
            kind = self._error_kind or result.get("subtype")
            return ProgramError(f"{text} ({kind})", result.get("api_error_status"))
        if (reason := result.get("stop_reason")) in ("max_tokens", "refusal"):
            return ProgramError(f"the answer was cut off ({reason})")
        return self._unfinished + text


def _written_for_an_hour(request: ProgramEvent) -> int:
    return (request.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0


def _priced(request: ProgramEvent, model: str | None) -> Usage:
    """Prices a request from the list, since a program that is stopped never reports its cost."""
    written, read, fresh, output = (
        request.get(f"{kind}_tokens") or 0
        for kind in ("cache_creation_input", "cache_read_input", "input", "output")
    )
    usage = Usage(
        input_tokens=fresh + written + read,
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(_written_for_an_hour(request), written),
        cache_read_tokens=read,
        output_tokens=output,
    )
    with suppress(LookupError):
        price = genai_prices.calc_price(tokens, model or "", provider_id="anthropic")
        usage.cost_usd = float(price.total_price)
    return usage


def _total(result: ProgramEvent) -> Usage:
    """Returns the final usage, which includes unstreamed requests such as compaction."""
    models = result.get("modelUsage", {}).values()
    return Usage(
        input_tokens=sum(model[key] for model in models for key in _TOTAL_INPUT),
        output_tokens=sum(model["outputTokens"] for model in models),
        cache_read_tokens=sum(model["cacheReadInputTokens"] for model in models),
        cache_write_tokens=sum(model["cacheCreationInputTokens"] for model in models),
        cost_usd=result.get("total_cost_usd"),
    )


class ClaudeCode(CodingAgent):
    program = "claude"
    how_to_install = "run `npm install -g @anthropic-ai/claude-code`"
    vendor = Vendor("anthropic", CLAUDE_FAMILIES, takes_bearer_token=True, clouds=_CLOUDS)
    session = _ClaudeSession
    own_efforts = MappingProxyType({"none": "low", "minimal": "low"})

    async def answer(self, assignment: Assignment) -> Answer | Failure:
        """Runs the program again while it gives up only because its endpoint is busy."""
        for seconds in _BUSY_PAUSES:
            outcome = await super().answer(assignment)
            if not (isinstance(outcome, Failure) and ProgramError(outcome.cause).is_busy):
                return outcome
            assignment.recorder.note("retry", f"starting again after: {outcome.cause}")
            await assignment.recorder.slow_down(seconds)
            await assignment.recorder.park(outcome.cause, seconds)
        return await super().answer(assignment)
