"""What one call may do: what its rights give, narrowed by its agent type's list of tools."""

import re
import zlib
from dataclasses import dataclass
from enum import Flag, auto

from workflow_engine.core.agent_types import DENIED, is_denied
from workflow_engine.core.rights import Right, with_implied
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
# The name whose denial takes each ability away.
_DENIED_BY = {
    Ability.READ: "Read",
    Ability.LIST: "Glob",
    Ability.SEARCH: "Grep",
    Ability.EDIT: "Edit",
    Ability.WRITE: "Write",
    Ability.SHELL: "Bash",
}
_GIT_SCOPE = re.compile(r"Bash\(git(:| \*| diff| log| show)")
_LONGEST_NAME = 64


@dataclass(frozen=True)
class Grant:
    abilities: Ability
    names: frozenset[str]
    """The agent type's list of tools, where `*` gives all and `!NAME` denies one."""
    rights: frozenset[Right] = frozenset()

    def reaches(self, server: str) -> bool:
        prefix = f"mcp__{server}__"
        if any(is_denied(name, self.names) for name in (f"mcp__{server}", f"{prefix}*")):
            return False
        return self._has_all_of(server) or any(name.startswith(prefix) for name in self.names)

    def has(self, server: str, tool: str) -> bool:
        spellings = {f"mcp__{server}__{tool}", mcp_name(server, tool)}
        if any(is_denied(name, self.names) for name in (f"mcp__{server}", *spellings)):
            return False
        return self._has_all_of(server) or not spellings.isdisjoint(self.names)

    def _has_all_of(self, server: str) -> bool:
        return bool(self.names & {"*", f"mcp__{server}", f"mcp__{server}__*"})


def grant_for(assignment: Assignment) -> Grant:
    names = frozenset({"*"} if assignment.tools is None else assignment.tools)
    if assignment.folder is None:
        return Grant(Ability.NONE, names)
    given = READING
    for right in with_implied(assignment.rights):
        given |= _BY_RIGHT.get(right, Ability.NONE)
    return Grant(given & _listed(names), names, assignment.rights)


def mcp_name(server: str, tool: str) -> str:
    """MCP allows names for which a vendor would refuse the whole request."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")
    if len(name) <= _LONGEST_NAME:
        return name
    mark = f"_{zlib.crc32(name.encode()):08x}"
    return name[: _LONGEST_NAME - len(mark)] + mark


def _listed(names: frozenset[str]) -> Ability:
    listed = ~Ability.NONE if "*" in names else Ability.NONE
    for name in names:
        listed |= _ability_named(name)
    for ability, name in _DENIED_BY.items():
        if is_denied(name, names):
            listed &= ~ability
    if any(_GIT_SCOPE.match(name[1:]) for name in names if name.startswith(DENIED)):
        listed &= ~Ability.HISTORY
    return listed


def _ability_named(name: str) -> Ability:
    # A scope such as Bash(npm test:*) cannot be enforced, and the whole tool would widen it.
    if _GIT_SCOPE.match(name):
        return Ability.HISTORY
    return _BY_NAME.get(name, Ability.NONE)
