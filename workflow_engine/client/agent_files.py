"""Agent types as people write them: Markdown, with front matter that names tools and a model."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

lazy import yaml

from workflow_engine.core.agent_types import READING_TOOLS, AgentType
from workflow_engine.core.errors import WorkflowError, invalid_argument
from workflow_engine.core.values import well_formed
from workflow_engine.machine.files import read_text

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_TOOL = re.compile(r"[^,\s(]+(?:\([^)]*\))?")
_MAX_FILE_LENGTH = 1024 * 1024
_EFFORTS = ("low", "medium", "high", "xhigh", "max")

_RESEARCH_TOOLS = [*READING_TOOLS, "WebFetch", "WebSearch", "Skill"]

BUILT_IN_TYPES = {
    "claude": AgentType(),
    "general-purpose": AgentType(),
    "Explore": AgentType(
        instructions="Search and read the workspace to answer the question. Change nothing. "
        "Report what you found, with file paths and line numbers.",
        tools=_RESEARCH_TOOLS,
    ),
    "Plan": AgentType(
        instructions="Study the workspace and design a way to do the task. Change nothing. "
        "Give the steps in order, the files that each touches, and the risks.",
        tools=_RESEARCH_TOOLS,
    ),
}


@dataclass(frozen=True)
class AgentFile:
    path: Path

    def name(self) -> str:
        with suppress(WorkflowError):  # its fault matters only to a script that uses it
            if name := self._field(self._split()[0], "name"):
                return name
        return well_formed(self.path.stem)

    def read(self) -> AgentType:
        front, instructions = self._split()
        model, listed = self._field(front, "model"), self._field(front, "tools")
        effort, turns = self._field(front, "effort"), self._field(front, "maxTurns") or ""
        # As in Claude Code, a value that makes no sense leaves its key without effect.
        agent_type = AgentType(
            instructions=instructions or None,
            tools=None if listed is None else _TOOL.findall(listed),
            model=None if model == "inherit" else model,
            skills=_TOOL.findall(self._field(front, "skills") or "") or None,
            effort=effort if effort in _EFFORTS else None,
            isolation="worktree" if self._field(front, "isolation") == "worktree" else None,
            max_turns=int(turns) if re.fullmatch(r"[1-9][0-9]{0,8}", turns) else None,
        )
        denied = _TOOL.findall(self._field(front, "disallowedTools") or "")
        return agent_type.without(denied) if denied else agent_type

    def _split(self) -> tuple[str, str]:
        text = read_text(self.path, "agent type", limit=_MAX_FILE_LENGTH)
        if len(text) == _MAX_FILE_LENGTH:
            raise invalid_argument(f"the agent type {self.path} is over 1 MiB; shorten it")
        found = _FRONT_MATTER.match(text)
        if not found and text.lstrip().startswith("---"):
            raise invalid_argument(f"the front matter of {self.path} never ends; add a line `---`")
        return (found[1], text[found.end() :].strip()) if found else ("", text.strip())

    def _field(self, front: str, key: str) -> str | None:
        """Parses one field alone, since the `description` beside it is seldom valid YAML."""
        found = re.search(rf"^{key} *:(.*(?:\n(?:[ \t#-].*)?$)*)", front, re.MULTILINE)
        if found is None or found[1].strip() == "*":
            return found and "*"
        try:
            value = yaml.load(f"value: {found[1]}", yaml.BaseLoader)["value"]
        except yaml.YAMLError:
            raise invalid_argument(f"`{key}` in {self.path} is not valid YAML; quote it") from None
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value) or None
