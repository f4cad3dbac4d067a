"""Agent types: instructions, a model and a list of tools, under a name."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import Literal, Self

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
    effort: str | None = None
    isolation: Literal["worktree"] | None = None
    max_turns: int | None = None
    tools: list[str] | None = None
    """In Claude Code's names, with `!` before one that is denied. None narrows nothing."""

    def narrow(self, rights: Iterable[Permission]) -> frozenset[Permission]:
        """Returns those of a run's rights that this type has a use for."""
        return frozenset(right for right in rights if any(map(self._has, TOOLS_BY_RIGHT[right])))

    def without(self, denied: list[str]) -> Self:
        """Returns a copy that lacks these tools."""
        if any(name.partition("(")[0] == "Edit" for name in denied):
            denied = [*denied, "MultiEdit"]
        kept = [
            tool for tool in (["*"] if self.tools is None else self.tools) if tool not in denied
        ]
        # A list that needs no `!` entry stays plain, since a resume compares it with the old one.
        given = [name for name in denied if "*" in kept or not name.isalnum() or name == "Glob"]
        return self.model_copy(update={"tools": kept + [DENIED + name for name in given]})

    def _has(self, tool: str) -> bool:
        tools = ["*"] if self.tools is None else self.tools
        return ("*" in tools or tool in tools) and not is_denied(tool, tools)
