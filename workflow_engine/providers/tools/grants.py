"""What one call may do: what its rights give, narrowed by its agent type's list of tools."""

import re
import zlib
from dataclasses import dataclass
from enum import Flag, auto

from workflow_engine.core.rights import Right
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


READING = Ability.READ | Ability.LIST | Ability.SEARCH | Ability.HISTORY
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
_LONGEST_NAME = 64


@dataclass(frozen=True)
class Grant:
    abilities: Ability
    names: frozenset[str] | None
    """The agent type's list, or None if it narrows nothing."""
    rights: frozenset[Right] = frozenset()

    def reaches(self, server: str) -> bool:
        prefix = f"mcp__{server}__"
        return self._has_all_of(server) or any(name.startswith(prefix) for name in self.names or ())

    def has(self, server: str, tool: str) -> bool:
        spellings = {f"mcp__{server}__{tool}", mcp_name(server, tool)}
        return self._has_all_of(server) or not spellings.isdisjoint(self.names or ())

    def _has_all_of(self, server: str) -> bool:
        return self.names is None or bool(self.names & {f"mcp__{server}", f"mcp__{server}__*"})


def grant_for(assignment: Assignment) -> Grant:
    names = None if "*" in (assignment.tools or ()) else assignment.tools
    if assignment.folder is None:
        return Grant(Ability.NONE, names)
    given = READING
    for right in assignment.rights:
        given |= _BY_RIGHT.get(right, Ability.NONE)
    if names is None:
        return Grant(given, names, assignment.rights)
    listed = Ability.NONE
    for name in names:
        listed |= _ability_named(name)
    return Grant(given & listed, names, assignment.rights)


def mcp_name(server: str, tool: str) -> str:
    """MCP allows names for which a vendor would refuse the whole request."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")
    if len(name) <= _LONGEST_NAME:
        return name
    mark = f"_{zlib.crc32(name.encode()):08x}"
    return name[: _LONGEST_NAME - len(mark)] + mark


def _ability_named(name: str) -> Ability:
    # A scope such as Bash(npm test:*) cannot be enforced, and the whole tool would widen it.
    if _GIT_SCOPE.match(name):
        return Ability.HISTORY
    return _BY_NAME.get(name, Ability.NONE)
