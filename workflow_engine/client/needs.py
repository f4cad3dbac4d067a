"""What a script and its agent types ask for and will not get, with the way to give it."""

import re
from collections.abc import Collection, Iterator

from workflow_engine.core.agent_types import DENIED, AgentType
from workflow_engine.core.options import Permission

_RIGHTS: dict[Permission, str] = {
    "shell": "run commands",
    "write": "edit",
    "network": "use the web",
}
_RIGHT_BY_TOOL: dict[str, Permission] = {
    "Bash": "shell",
    "Edit": "write",
    "MultiEdit": "write",
    "Write": "write",
    "WebFetch": "network",
    "WebSearch": "network",
}
_PROGRAMS = "npm|npx|pnpm|yarn|bun|node|pytest|python3?|uv|cargo|go|make|gh|bash|sh|docker|dotnet"
# Prompts are prose, so these can only find the usual ways of asking.
_SIGNS: dict[Permission, re.Pattern[str]] = {
    "shell": re.compile(
        rf"\bBash\b|(?:`|\b[Rr]un:? )(?:{_PROGRAMS}) [\w./-]+|\b[Rr]un (?:the |all )+tests\b"
        r"|\bgit (?:add|checkout|commit|fetch|merge|push|rebase|worktree)\b"
    ),
    "write": re.compile(
        r"\b(?:Edit|Write) tool|\b(?:[Aa]pply|[Ii]mplement) the (?:fix|change|plan)"
        r"|\b(?:[Ee]dit|[Ww]rite|[Cc]reate|[Ss]ave) (?:the|a|this|that) file\b"
    ),
    "network": re.compile(r"\bWeb(?:Fetch|Search)\b|\b[Ww]eb search|\b[Ss]earch the web\b"),
}
_NEGATION = re.compile(r"(?i)\b(?:not?|never|don.?.?t|without|disallowedTools)\b[^.;]*$")
_MCP_SERVER = re.compile(r"\bmcp__([\w-]+?)(?:__|(?![\w-]))")
_GIT_HISTORY = re.compile(r"Bash\(git (?:diff|log|show)\b")
_COMMENT = ("//", "/*", "* ")


def unmet_by_prompts(
    text: str, rights: Collection[Permission], servers: Collection[str] | None
) -> Iterator[tuple[int, str]]:
    """Yields a line and a warning for each thing that the script's wording seems to ask for."""
    for right, sign in _SIGNS.items():
        if right not in rights and (found := next(_requests(sign, text), None)):
            line, match = found
            words = match[0].strip("`")
            yield line, f"a prompt says {words!r}, but agents cannot {_lack(right)}"
    named = {match[1]: line for line, match in reversed([*_requests(_MCP_SERVER, text)])}
    for server, line in named.items():
        if servers is not None and server not in servers:
            yield line, f"a prompt names {_missing_server(server)}"


def unmet_by_type(
    name: str,
    agent_type: AgentType,
    rights: Collection[Permission],
    servers: Collection[str] | None,
) -> Iterator[str]:
    """Yields a warning for each thing that an agent type lists and will not have."""
    tools = [tool for tool in agent_type.tools or () if not tool.startswith(DENIED)]
    for right in _RIGHTS:
        listed = [tool for tool in tools if _RIGHT_BY_TOOL.get(tool) == right]
        if listed and right not in rights:
            yield f"agent type {name!r} lists {', '.join(listed)}, but cannot {_lack(right)}"
    for whole in (tool for tool in _RIGHT_BY_TOOL if tool not in tools):
        scopes = [tool for tool in tools if tool.startswith(f"{whole}(")]
        if lost := [scope for scope in scopes if not _GIT_HISTORY.match(scope)]:
            yield (
                f"agent type {name!r} does not get {', '.join(lost)}, since a scope cannot be "
                f"enforced; list plain {whole}, and pass --allow {_RIGHT_BY_TOOL[whole]}"
            )
    for server in dict.fromkeys(_MCP_SERVER.findall(" ".join(tools))):
        if servers is not None and server not in servers:
            yield f"agent type {name!r} lists {_missing_server(server)}"


def _requests(sign: re.Pattern[str], text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Yields the matches that are neither in a comment nor forbidden by their sentence."""
    for match in sign.finditer(text):
        before = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
        if not (before.lstrip().startswith(_COMMENT) or _NEGATION.search(before[-200:])):
            yield text.count("\n", 0, match.start()) + 1, match


def _lack(right: Permission) -> str:
    return f"{_RIGHTS[right]} without --allow {right}"


def _missing_server(server: str) -> str:
    return f"the MCP server {server!r}, which no worker has; add [mcp.{server}] to wfe.toml"
