"""What a script and its agent types ask for and will not get, with the way to give it."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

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
_RUN = rf"(?::? (?:{_PROGRAMS}) [\w./-]+| (?:the |all )+tests\b)"
_FILE = r" (?:the|a|this|that) file\b"
_FIX = r" the (?:fix|change|plan)"
# Prompts are prose, so these find only the usual ways of asking. Each branch starts with a plain
# character, which makes the search several times faster.
_SIGNS: dict[Permission, re.Pattern[str]] = {
    "shell": re.compile(
        rf"Bash\b|Run{_RUN}|run{_RUN}|`(?:{_PROGRAMS}) [\w./-]+"
        r"|git (?:add|checkout|commit|fetch|merge|push|rebase|worktree)\b"
    ),
    "write": re.compile(
        rf"Edit(?: tool|{_FILE})|Write(?: tool|{_FILE})|Create{_FILE}|Save{_FILE}|write{_FILE}"
        rf"|Apply{_FIX}|Implement{_FIX}"
    ),
    "network": re.compile(r"Web(?:Fetch|Search| search)|web search|Search the web|search the web"),
}
_NEGATION = re.compile(r"(?i)\b(?:not?|never|don.?.?t|without|disallowedTools)\b[^.;]*$")
_MCP_SERVER = re.compile(r"mcp__([\w-]+?)(?:__|(?![\w-]))")
_GIT_HISTORY = re.compile(r"Bash\(git (?:diff|log|show)\b")
_COMMENT = ("//", "/*", "* ")
_MAX_MENTIONS = 1000


def unmet_by_prompts(
    text: str, rights: Collection[Permission], servers: Collection[str] | None
) -> Iterator[tuple[int, str]]:
    """Yields a line and a warning for each thing that the script's wording seems to ask for."""
    for right, sign in _SIGNS.items():
        if right not in rights and (match := next(_requests(sign, text), None)):
            words = match[0].strip("`")
            yield line_of(match), f"a prompt says {words!r}, but agents cannot {_lack(right)}"
    named = {match[1]: match for match in _requests(_MCP_SERVER, text)}
    for server, match in named.items():
        if servers is not None and server not in servers:
            yield line_of(match), f"a prompt names {_missing_server(server)}"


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


def line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def _requests(sign: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Yields the matches that are neither in a comment nor forbidden by their sentence."""
    for match in islice(sign.finditer(text), _MAX_MENTIONS):
        before = text[max(match.start() - 200, 0) : match.start()].rpartition("\n")[2]
        if not (before.lstrip().startswith(_COMMENT) or _NEGATION.search(before)):
            yield match


def _lack(right: Permission) -> str:
    return f"{_RIGHTS[right]} without --allow {right}"


def _missing_server(server: str) -> str:
    return f"the MCP server {server!r}, which no worker has; add [mcp.{server}] to wfe.toml"
