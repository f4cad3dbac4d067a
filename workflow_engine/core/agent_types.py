"""Agent types: instructions, a model and a list of tools, under a name."""

from collections.abc import Iterable

from workflow_engine.core.models import JsonModel
from workflow_engine.core.rights import Right

READING_TOOLS = ["Read", "Glob", "Grep", "Bash(git log:*)"]
TOOLS_BY_RIGHT: dict[Right, list[str]] = {
    "write": ["Edit", "MultiEdit", "Write"],
    "shell": ["Bash"],
    "network": ["Bash"],
    "host": ["Bash"],
}


class AgentType(JsonModel):
    instructions: str | None = None
    model: str | None = None
    tools: list[str] | None = None
    """In Claude Code's names. None narrows nothing."""

    def narrow(self, rights: Iterable[Right]) -> frozenset[Right]:
        """Those of a run's rights that this type has a use for."""
        if self.tools is None or "*" in self.tools:
            return frozenset(rights)
        return frozenset(right for right in rights if {*TOOLS_BY_RIGHT[right]} & {*self.tools})
