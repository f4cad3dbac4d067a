"""What one call may do: what its rights give, narrowed by its agent type's list of tools."""

import re
import zlib
from dataclasses import dataclass
from enum import Flag, auto

from workflow_engine.core.agent_types import DENIED, is_denied
from workflow_engine.core.calls import with_implied
from workflow_engine.core.options import Permission


class ToolKind(Flag):
    NONE = 0
    READ = auto()
    LIST = auto()
    SEARCH = auto()
    HISTORY = auto()
    EDIT = auto()
    WRITE = auto()
    SHELL = auto()


READING = ToolKind.READ | ToolKind.LIST | ToolKind.SEARCH | ToolKind.HISTORY
_BY_RIGHT = {"write": ToolKind.EDIT | ToolKind.WRITE, "shell": ToolKind.SHELL}
# Agent types use Claude Code's names. There, git history is reached through Bash.
_BY_NAME = {
    "Read": ToolKind.READ,
    "Glob": ToolKind.LIST,
    "LS": ToolKind.LIST,
    "Grep": ToolKind.SEARCH,
    "Edit": ToolKind.EDIT,
    "MultiEdit": ToolKind.EDIT,
    "Write": ToolKind.WRITE,
    "Bash": ToolKind.SHELL | ToolKind.HISTORY,
}
# The name whose denial takes each kind away.
_DENIED_BY = {
    ToolKind.READ: "Read",
    ToolKind.LIST: "Glob",
    ToolKind.SEARCH: "Grep",
    ToolKind.EDIT: "Edit",
    ToolKind.WRITE: "Write",
    ToolKind.SHELL: "Bash",
}
_GIT_SCOPE = re.compile(r"Bash\(git(:| \*| diff| log| show)")
_MAX_NAME_LENGTH = 64


@dataclass(frozen=True)
class ToolAccess:
    kinds: ToolKind
    names: frozenset[str]
    """The agent type's list of tools, where `*` gives all and `!NAME` denies one."""
    rights: frozenset[Permission] = frozenset()
    project_path: str | None = None
    """The project's absolute path as the script knows it, which stands for the workspace."""
    run_started: float | None = None
    """In seconds since the epoch. Git-ignored files created since then count as the run's."""

    def lists(self, tool: str) -> bool:
        """Returns whether the agent type keeps a tool, such as `WebFetch`."""
        return not self.names.isdisjoint({"*", tool}) and not is_denied(tool, self.names)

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


def access_for(
    rights: frozenset[Permission],
    listed: frozenset[str] | None,
    *,
    has_workspace: bool,
    project_path: str | None = None,
    run_started: float | None = None,
) -> ToolAccess:
    names = frozenset({"*"}) if listed is None else listed
    if not has_workspace:
        return ToolAccess(ToolKind.NONE, names, rights)
    given = READING
    for right in with_implied(rights):
        given |= _BY_RIGHT.get(right, ToolKind.NONE)
    return ToolAccess(given & _listed(names), names, rights, project_path, run_started)


def mcp_name(server: str, tool: str) -> str:
    """Returns a name for an MCP tool that every vendor accepts."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    mark = f"_{zlib.crc32(name.encode()):08x}"
    return name[: _MAX_NAME_LENGTH - len(mark)] + mark


def _listed(names: frozenset[str]) -> ToolKind:
    listed = ~ToolKind.NONE if "*" in names else ToolKind.NONE
    for name in names:
        listed |= _kind_named(name)
    for kind, name in _DENIED_BY.items():
        if is_denied(name, names):
            listed &= ~kind
    if any(_GIT_SCOPE.match(name[1:]) for name in names if name.startswith(DENIED)):
        listed &= ~ToolKind.HISTORY
    return listed


def _kind_named(name: str) -> ToolKind:
    # A scope such as Bash(npm test:*) cannot be enforced, and the whole tool would widen it.
    if _GIT_SCOPE.match(name):
        return ToolKind.HISTORY
    return _BY_NAME.get(name, ToolKind.NONE)
