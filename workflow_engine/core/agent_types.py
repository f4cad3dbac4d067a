"""Agent types: instructions, a model and a list of tools, under a name."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from workflow_engine.core.models import JsonModel
from workflow_engine.core.options import Permission

READING_TOOLS = ["Read", "Glob", "Grep", "Bash(git log:*)"]
TOOLS_BY_RIGHT: dict[Permission, list[str]] = {
    "write": ["Edit", "MultiEdit", "Write"],
    "shell": ["Bash"],
    "network": ["Bash", "WebFetch", "WebSearch"],
    "host": ["Bash"],
}
DENIED = "!"
"""Starts an entry of a list of tools that takes a tool away, as in `["*", "!Write"]`."""


def is_denied(tool: str, tools: Collection[str]) -> bool:
    """Returns whether a tool is denied. A scope such as `!Bash(rm:*)` denies the whole tool."""
    patterns = (entry[1:].partition("(")[0] for entry in tools if entry.startswith(DENIED))
    return any(fnmatchcase(tool, pattern) for pattern in patterns)


class AgentType(JsonModel):
    instructions: str | None = None
    model: str | None = None
    skills: list[str] | None = None
    tools: list[str] | None = None
    """In Claude Code's names, with `!` before one that is denied. None narrows nothing."""

    def narrow(self, rights: Iterable[Permission]) -> frozenset[Permission]:
        """Returns those of a run's rights that this type has a use for."""
        return frozenset(right for right in rights if any(map(self._has, TOOLS_BY_RIGHT[right])))

    def _has(self, tool: str) -> bool:
        tools = ["*"] if self.tools is None else self.tools
        return ("*" in tools or tool in tools) and not is_denied(tool, tools)
