"""DeepSeek Harness, through the `headless` profile of the `dsh` program that its SDK installs."""

import json
import pkgutil
from types import MappingProxyType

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
from workflow_engine.providers.protocol import Recorder

_DEFAULT_MODEL = "deepseek-flash"
"""The profile's default model, which a patch that sets the effort has to repeat."""
_INPUT = ("inputTokens", "cacheReadTokens", "cacheWriteTokens")

# Rows of the profile, by id.
_ALWAYS_OFF = (
    *("tool-web", "tool-skill", "skill-filesystem", "tool-goal", "tool-todo", "plan-mode"),
    *("tool-subagent", "tool-subagent-fork", "tool-subagent-control", "tool-subagent-list-agents"),
    *("tool-workflow", "workflow-ptc", "mcp-resources", "tool-working-directory"),
    # A second request to the model, and three that send more than the conversation.
    "session-title-llm",
    *("session-log-deepseek", "plugin-package-inventory-deepseek", "session-telemetry-otel"),
)
_OWN_TOOLS = (
    *("tool-bash", "tool-jobs", "tool-fs", "tool-fs-search", "agent-instructions"),
    "spill-policy",  # It moves long results to files that only those tools could read.
)


class _DshSession(Session):
    logs = "sessions/*/*/*.jsonl"  # Its events leave out compaction, and any step with a retry.

    def __init__(self, job: SessionConfig, recorder: Recorder) -> None:
        super().__init__(job, recorder)
        self.meter.model = job.route.model or _DEFAULT_MODEL

    def launch(self) -> Launch:
        job = self.job
        env = {
            "DSH_HOME": str(job.new_folder("home")),
            "DSH_PERMISSION_MODE": "danger-full-access" if job.workspace else "read-only",
            "DSH_TOOLS_MODE": "native",
            "DEEPSEEK_API_KEY": job.route.key,
            "DEEPSEEK_BASE_URL": job.route.base_url,
        }
        patch = job.write("patch.yml", json.dumps(self._patch(), ensure_ascii=False))
        return Launch(
            ["--profile", "headless", "--patch", patch, "--json", "-"],
            {name: value for name, value in env.items() if value},
            job.empty_folder,  # It loads the .env of the folder that it starts in.
            # Its system prompt is a template, which would take braces in these for variables.
            preamble=job.instructions and f"{job.instructions}\n\n",
        )

    def follow(self, event: ProgramEvent) -> None:
        match event:
            case {"type": "text", "text": text}:
                self.say(text)
            case {"type": "tool_call", "tool": tool}:
                self.note_call(tool, event.get("input"))
            case {"type": "tool_result"}:
                self.note_result(event.get("result"))
            case {"phase": "turn_end", "reason": {"error": dict(error)}}:
                self.ending = ProgramError(
                    f"{error['message']} ({error['code']})", error.get("status")
                )
            case {"phase": "turn_end", "reason": {"kind": kind}} if kind != "completed":
                self.ending = ProgramError(f"the answer was cut off ({kind})")
            case {"type": "final", "text": text} if self.ending is None:
                self.ending = text

    def follow_log(self, entry: ProgramEvent) -> None:
        match entry:
            case {"type": "assistant/message" | "compaction/summary", "data": {"usage": usage}}:
                self._count(usage)
            case {"type": "assistant/attempt", "data": {"stream": stream}}:  # One that broke off.
                chunks = [part.get("chunk", {}) for part in stream]
                if usages := [chunk["usage"] for chunk in chunks if "usage" in chunk]:
                    self._count(usages[-1])

    def _count(self, usage: ProgramEvent) -> None:
        fresh, read, written = (usage.get(key, 0) for key in _INPUT)
        self.meter.add(
            Usage(
                input_tokens=fresh + read + written,
                output_tokens=usage["outputTokens"],
                cache_read_tokens=read,
                cache_write_tokens=written,
            )
        )

    def _patch(self) -> list[ProgramEvent]:
        job = self.job
        off = _ALWAYS_OFF if job.workspace else _ALWAYS_OFF + _OWN_TOOLS
        model = {"provider": "deepseek-official", "model": self.meter.model}
        effort = {"reasoningEffort": job.effort} if job.effort else {}
        patch: list[ProgramEvent] = [{"id": row, "disabled": True} for row in off]
        patch.append({"id": "agent-default-model", "config": model | effort})
        log = {"root": str(job.scratch / "sessions"), "compression": "none"}
        patch.append({"id": "session-persistence-jsonl", "config": log})
        if job.workspace:
            patch.append({"id": "fs-sandbox", "config": {"cwd": str(job.workspace)}})
        if lent := job.lent_tools:
            server = {
                "serverName": TOOL_SERVER,
                "transport": "streamable-http",
                "url": lent.url,
                "headers": lent.headers,
                "startupTimeoutMs": TOOL_TIMEOUT_MS,
                "toolCallTimeoutMs": TOOL_TIMEOUT_MS,
                "failOnStartupError": True,
            }
            row = {"id": "lent-tools", "name": "@deepseek-ai/dsh-mcp-client", "config": server}
            patch.append({"insert": [row]})
        return patch


class Dsh(CodingAgent):
    program = "dsh"
    how_to_install = "install this package with its `dsh` extra"
    vendor = Vendor("deepseek")
    session = _DshSession
    own_efforts = MappingProxyType(
        {"none": "off", "minimal": "low", "medium": "high", "xhigh": "max"}
    )

    def default_program(self) -> str | None:
        # Never a `dsh` on PATH: that name is also a distributed shell's.
        try:
            return str(pkgutil.resolve_name("deepseek_harness_runtime:bundled_runtime_path")())
        except ImportError, FileNotFoundError:
            return None
