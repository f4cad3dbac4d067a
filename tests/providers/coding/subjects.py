"""Every provider, set up to run in the lab."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from tests.support.mock_vendors import Step, Use
from tests.support.provider_lab import KEY_NAME, ORIGIN, Lab, Result, Trial
from workflow_engine.core.settings import Settings

CODING = ("claude-code", "codex", "dsh")
WITH_MODELS = ("model", *CODING)
ALL = ("echo", "command", *WITH_MODELS)
EVERY_RIGHT = frozenset({"write", "shell", "host"})

VENDORS = {"model": "anthropic", "claude-code": "anthropic", "codex": "openai", "dsh": "deepseek"}


def on(*kinds: str, is_essential: bool = False) -> pytest.MarkDecorator:
    """dsh takes seconds to start, so only its essential tests are outside `make long`."""
    marks = {} if is_essential else {"dsh": pytest.mark.long}
    subjects = [pytest.param(kind, marks=marks.get(kind, ())) for kind in kinds]
    return pytest.mark.parametrize("subject", subjects, indirect=True)


@dataclass(frozen=True)
class Subject:
    kind: str
    lab: Lab

    @property
    def base_url(self) -> str:
        return f"{ORIGIN}/v1" if self.kind == "codex" else ORIGIN

    def ask(
        self,
        *script: Step,
        options: dict[str, Any] | None = None,
        settings: dict[str, Any] | None = None,
        env: dict[str, str] | None = None,
        cancel_once_written: Path | None = None,
        **assignment: Any,
    ) -> Result:
        """One call, to which the endpoint answers with `script`."""
        table = {"kind": self.kind} | self._options() | (options or {})
        tables: dict[str, Any] = {"provider": "subject", "providers": {"subject": table}}
        if self.kind == "model":
            tables["models"] = {"mock": self._endpoint() | {"id": "anthropic:mock"}}
            assignment.setdefault("model", "mock")
        chosen = Settings.model_validate(tables | (settings or {}))
        return self.lab.run(Trial(chosen, script, assignment, env or {}, cancel_once_written))

    def own_shell(self, command: str) -> Use:
        """How a model runs a command in a call that has every right."""
        return {
            "claude-code": Use("Bash", {"command": command}),
            "codex": Use("exec_command", {"cmd": command}),
            "dsh": Use("bash", {"command": command, "description": "A command"}),
        }.get(self.kind, Use("run_command", {"command": command}))

    def own_write(self, path: Path) -> Use:
        patch = f"*** Begin Patch\n*** Add File: {path}\n+written\n*** End Patch"
        return {
            "claude-code": Use("Write", {"file_path": str(path), "content": "written\n"}),
            "codex": Use("apply_patch", patch),
            "dsh": Use("write", {"file_path": str(path), "content": "written\n"}),
        }.get(self.kind, Use("write_file", {"path": str(path), "content": "written\n"}))

    def _endpoint(self) -> dict[str, Any]:
        return {"base_url": self.base_url, "api_key_env": KEY_NAME}

    def _options(self) -> dict[str, Any]:
        options: dict[str, dict[str, Any]] = {
            "command": {"command": ["cat"]},
            "claude-code": self._endpoint() | {"program": str(self.lab.programs.claude)},
            "codex": self._endpoint() | {"program": str(self.lab.programs.codex)},
            "dsh": self._endpoint(),
        }
        return options.get(self.kind, {})
