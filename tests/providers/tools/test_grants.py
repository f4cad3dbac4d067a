"""What the front matter of an agent type leaves of a call's tools and rights."""

from pathlib import Path

import pytest

from tests.providers.assignments import assign
from workflow_engine.client.agent_files import AgentFile
from workflow_engine.core.agent_types import AgentType
from workflow_engine.providers.tools.grants import Ability, grant_for

RIGHTS = frozenset({"write", "shell", "network", "host"})
ALL = ~Ability.NONE
MCP_TOOLS = {"db.query", "db.drop_table", "docs.find"}


def agent_type(folder: Path, front_matter: str) -> AgentType:
    (folder / "type.md").write_text(f"---\n{front_matter}\n---\n")
    return AgentFile(folder / "type.md").read()


@pytest.mark.parametrize(
    ("front_matter", "abilities", "mcp_tools"),
    [
        ("tools: mcp__db\ndisallowedTools: mcp__db__drop_table", Ability.NONE, {"db.query"}),
        ("tools: mcp__db__query\ndisallowedTools: mcp__db", Ability.NONE, set()),
        ("tools: Read, Bash\ndisallowedTools: Bash", Ability.READ, set()),
        ("disallowedTools: Write", ~Ability.WRITE, MCP_TOOLS),
        ("disallowedTools: Edit, Glob", ~(Ability.EDIT | Ability.LIST), MCP_TOOLS),
        ("disallowedTools: Bash", ~Ability.SHELL, MCP_TOOLS),
        ("disallowedTools: Bash(rm:*)", ~Ability.SHELL, MCP_TOOLS),
        ("disallowedTools: Bash(git log:*)", ~(Ability.SHELL | Ability.HISTORY), MCP_TOOLS),
        ("disallowedTools: WebFetch", ALL, MCP_TOOLS),
        ("disallowedTools: mcp__db", ALL, {"docs.find"}),
        ("disallowedTools: mcp__db__drop_*", ALL, {"db.query", "docs.find"}),
        ("disallowedTools: mcp__*", ALL, set()),
    ],
)
def test_what_is_named_is_denied_and_the_rest_is_kept(
    tmp_path: Path, front_matter: str, abilities: Ability, mcp_tools: set[str]
) -> None:
    found = agent_type(tmp_path, front_matter)
    rights, tools = found.narrow(RIGHTS), frozenset(found.tools)
    grant = grant_for(assign(folder=tmp_path, rights=rights, tools=tools))

    assert grant.abilities == abilities
    assert {name for name in MCP_TOOLS if grant.has(*name.split("."))} == mcp_tools
    assert all(grant.reaches(name.split(".")[0]) for name in mcp_tools)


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
