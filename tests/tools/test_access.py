"""What the front matter of an agent type leaves of a call's tools and rights."""

from pathlib import Path

import pytest

from tests.providers.assignments import assign
from workflow_engine.client.agent_files import AgentFile
from workflow_engine.core.agent_types import AgentType
from workflow_engine.tools.access import ToolKind

RIGHTS = frozenset({"write", "shell", "network", "host"})
ALL = ~ToolKind.NONE
MCP_TOOLS = {"db.query", "db.drop_table", "docs.find"}


def agent_type(folder: Path, front_matter: str) -> AgentType:
    (folder / "type.md").write_text(f"---\n{front_matter}\n---\n")
    return AgentFile(folder / "type.md").read()


@pytest.mark.parametrize(
    ("front_matter", "kinds", "mcp_tools"),
    [
        ("tools: mcp__db\ndisallowedTools: mcp__db__drop_table", ToolKind.NONE, {"db.query"}),
        ("tools: mcp__db__query\ndisallowedTools: mcp__db", ToolKind.NONE, set()),
        ("tools: Read, Bash\ndisallowedTools: Bash", ToolKind.READ, set()),
        ("disallowedTools: Write", ~ToolKind.WRITE, MCP_TOOLS),
        ("disallowedTools: Edit, Glob", ~(ToolKind.EDIT | ToolKind.LIST), MCP_TOOLS),
        ("disallowedTools: Bash", ~ToolKind.SHELL, MCP_TOOLS),
        ("disallowedTools: Bash(rm:*)", ~ToolKind.SHELL, MCP_TOOLS),
        ("disallowedTools: Bash(git log:*)", ~(ToolKind.SHELL | ToolKind.HISTORY), MCP_TOOLS),
        ("disallowedTools: WebFetch", ALL, MCP_TOOLS),
        ("disallowedTools: mcp__db", ALL, {"docs.find"}),
        ("disallowedTools: mcp__db__drop_*", ALL, {"db.query", "docs.find"}),
        ("disallowedTools: mcp__*", ALL, set()),
    ],
)
def test_what_is_named_is_denied_and_the_rest_is_kept(
    tmp_path: Path, front_matter: str, kinds: ToolKind, mcp_tools: set[str]
) -> None:
    found = agent_type(tmp_path, front_matter)
    rights, tools = found.narrow(RIGHTS), frozenset(found.tools)
    access = assign(folder=tmp_path, rights=rights, tools=tools).access

    assert access.kinds == kinds
    assert {name for name in MCP_TOOLS if access.has(*name.split("."))} == mcp_tools
    assert all(access.reaches(name.split(".")[0]) for name in mcp_tools)


@pytest.mark.parametrize(
    ("front_matter", "rights"),
    [
        ("tools: Read", set()),
        ("tools: Bash", {"shell", "network", "host"}),
        ("tools: WebFetch", {"network"}),
        ("disallowedTools: Bash", {"write", "network"}),
        ("disallowedTools: Edit, Write", {"shell", "network", "host"}),
    ],
)
def test_a_type_keeps_the_rights_that_its_tools_use(
    tmp_path: Path, front_matter: str, rights: set[str]
) -> None:
    assert agent_type(tmp_path, front_matter).narrow(RIGHTS) == rights
