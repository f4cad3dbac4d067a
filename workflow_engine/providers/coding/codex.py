"""Codex, through `codex exec`."""

import os
import re
from pathlib import Path
from types import MappingProxyType

import tomli_w

from workflow_engine.core.errors import cannot_start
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
)

_KEY = "CODEX_API_KEY"
_FEATURES_OFF = (
    *("apps", "plugins", "hooks", "goals", "tool_suggest", "skill_mcp_dependency_install"),
    *("browser_use", "computer_use", "image_generation"),
    "shell_snapshot",  # It would save the key, and hand it to commands.
    "unbounded_connection_retries",
)


class _CodexSession(Session):
    logs = "home/sessions/*/*/*/*.jsonl"  # Its events count tokens only when a turn succeeds.

    def launch(self) -> Launch:
        job = self.job
        home = job.new_folder("home")
        cwd = job.workspace or job.empty_folder
        job.write("home/config.toml", tomli_w.dumps(self._config(cwd)))
        env = {"CODEX_HOME": str(home)}
        if job.route.key:
            env[_KEY] = job.route.key
        else:
            # A link, because Codex writes a refreshed login back.
            (home / "auth.json").symlink_to(_saved_login())
        return Launch(["exec", "--json", "--skip-git-repo-check", "--strict-config", "-"], env, cwd)

    def follow(self, event: ProgramEvent) -> None:
        match event:
            case {"type": "item.completed", "item": item}:
                self._transcribe(item)
            case {"type": "turn.completed", "usage": total}:
                self._count(total)
                self.ending = self.said or ""
            case {"type": "turn.failed", "error": {"message": message}}:
                self.ending = ProgramError(message, _status(message))
            # A proxy may refuse its WebSocket, and then it goes on over HTTP.
            case {"type": "error", "message": message} if "wss://" not in message:
                self.before_retry(ProgramError(message, _status(message)))

    def follow_log(self, entry: ProgramEvent) -> None:
        match entry:
            case {"type": "turn_context", "payload": {"model": model}}:
                self.meter.model = model
            case {"type": "token_usage_record", "payload": {"thread_token_usage": total}}:
                self._count(total)

    def _count(self, total: ProgramEvent) -> None:
        self.meter.raise_to(
            Usage(
                input_tokens=total["input_tokens"],
                output_tokens=total["output_tokens"],
                cache_read_tokens=total.get("cached_input_tokens") or 0,
                cache_write_tokens=total.get("cache_write_input_tokens") or 0,
            )
        )

    def _config(self, cwd: Path) -> ProgramEvent:
        job, own_tools = self.job, self.job.workspace is not None
        config = {
            "model": job.route.model,
            "model_reasoning_effort": job.effort,
            "developer_instructions": job.instructions,
            "approval_policy": "never",
            # Read-only is what stops its patch tool, which cannot be switched off.
            "sandbox_mode": "danger-full-access" if own_tools else "read-only",
            "web_search": "disabled",
            "analytics": {"enabled": False},
            "agents": {"enabled": False},
            "features": dict.fromkeys(_FEATURES_OFF, False)
            | dict.fromkeys(("shell_tool", "view_image"), own_tools),
            "shell_environment_policy": {"exclude": [_KEY, *job.secrets]},
            # An untrusted project's .codex folder is not read.
            "projects": {
                str(folder): {"trust_level": "untrusted"}
                for folder in (cwd.resolve(), *cwd.resolve().parents)
            },
            "mcp_servers": self._servers(),
            **self._endpoint(),
        }
        return {key: value for key, value in config.items() if value}

    def _endpoint(self) -> ProgramEvent:
        route = self.job.route
        if not (route.base_url and route.key):
            return {}
        endpoint = {"name": "wfe", "base_url": route.base_url, "env_key": _KEY}
        return {"model_provider": "wfe", "model_providers": {"wfe": endpoint}}

    def _servers(self) -> ProgramEvent:
        if not (lent := self.job.lent_tools):
            return {}
        server = {
            "url": lent.url,
            "http_headers": lent.headers,
            "required": True,
            "startup_timeout_sec": TOOL_TIMEOUT_MS // 1000,
            "tool_timeout_sec": TOOL_TIMEOUT_MS // 1000,
            "default_tools_approval_mode": "approve",
            "omit_tools_from": ["deferred"],
        }
        return {TOOL_SERVER: server}

    def _transcribe(self, item: ProgramEvent) -> None:
        match item:
            case {"type": "agent_message", "text": text}:
                self.say(text)
            case {"type": "command_execution", "command": command}:
                self.note_call("shell", command)
                self.note_result(item.get("aggregated_output"))
            case {"type": "file_change", "changes": changes}:
                self.note_call("apply_patch", changes)
                self.note_result(item.get("status"))
            case {"type": "mcp_tool_call", "tool": tool}:
                self.note_call(tool, item.get("arguments"))
                result, error = item.get("result") or {}, item.get("error") or {}
                self.note_result(result.get("content") or error.get("message"))


def _saved_login() -> Path:
    login = Path(os.environ.get("CODEX_HOME") or "~/.codex", "auth.json").expanduser().absolute()
    if not login.exists():
        raise cannot_start("codex has no credentials; set OPENAI_API_KEY, or run `codex login`")
    return login


def _status(message: str) -> int | None:
    found = re.search(r"status:? (\d{3})\b", message)
    return int(found[1]) if found else None


class Codex(CodingAgent):
    program = "codex"
    how_to_install = "run `npm install -g @openai/codex`"
    vendor = Vendor("openai")
    session = _CodexSession
    own_efforts = MappingProxyType({"none": "low", "minimal": "low", "max": "xhigh"})
