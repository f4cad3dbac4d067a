"""What one call may do: what its rights give, narrowed by its agent type's list of tools."""

import re
from dataclasses import dataclass
from enum import Flag, auto

from workflow_engine.providers.protocol import Assignment


class Ability(Flag):
    NONE = 0
    READ = auto()
    LIST = auto()
    SEARCH = auto()
    HISTORY = auto()
    EDIT = auto()
    WRITE = auto()
    SHELL = auto()


_BY_DEFAULT = Ability.READ | Ability.LIST | Ability.SEARCH | Ability.HISTORY
_BY_RIGHT = {"write": Ability.EDIT | Ability.WRITE, "shell": Ability.SHELL}
# Agent types use Claude Code's names. There, git history is reached through Bash.
_BY_NAME = {
    "Read": Ability.READ,
    "Glob": Ability.LIST,
    "LS": Ability.LIST,
    "Grep": Ability.SEARCH,
    "Edit": Ability.EDIT,
    "MultiEdit": Ability.EDIT,
    "Write": Ability.WRITE,
    "Bash": Ability.SHELL | Ability.HISTORY,
}
_GIT_SCOPE = re.compile(r"Bash\(git(:| \*| diff| log| show)")


@dataclass(frozen=True)
class Grant:
    abilities: Ability
    names: frozenset[str] | None
    """The agent type's list, or None if it narrows nothing."""

    def mcp_tools(self, server: str) -> frozenset[str] | None:
        """The server's tools that may be used, by its own names for them. None is all of them."""
        prefix = mcp_name(server, "")
        if self.names is None or self.names & {f"mcp__{server}", f"{prefix}*"}:
            return None
        return frozenset(
            name.removeprefix(prefix) for name in self.names if name.startswith(prefix)
        )

    def reaches(self, server: str) -> bool:
        return self.mcp_tools(server) != frozenset()


def grant_for(assignment: Assignment) -> Grant:
    names = None if "*" in (assignment.tools or ()) else assignment.tools
    if assignment.folder is None:
        return Grant(Ability.NONE, names)
    given = _BY_DEFAULT
    for right in assignment.rights:
        given |= _BY_RIGHT[right]
    if names is None:
        return Grant(given, names)
    listed = Ability.NONE
    for name in names:
        listed |= _ability_named(name)
    return Grant(given & listed, names)


def mcp_name(server: str, tool: str) -> str:
    return f"mcp__{server}__{tool}"


def _ability_named(name: str) -> Ability:
    # A scope such as Bash(npm test:*) cannot be enforced, and the whole tool would widen it.
    if _GIT_SCOPE.match(name):
        return Ability.HISTORY
    return _BY_NAME.get(name, Ability.NONE)
