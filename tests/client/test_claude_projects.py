"""Projects laid out for Claude Code: its plug-ins, agent files and models' names."""

import json

import pytest

from tests.script.driver import HEADER
from workflow_engine import Engine
from workflow_engine.client.catalog import Catalog
from workflow_engine.core.calls import Call
from workflow_engine.core.limits import Limits
from workflow_engine.core.model_settings import ModelAlias, Prices
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.settings import Settings
from workflow_engine.policy.eligibility import capabilities_of
from workflow_engine.providers.models import resolve_model


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file. The current folder is repo/web, and the home folder is home."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    monkeypatch.chdir(write("repo/web/index.html", "").parent)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    return write


def test_every_folder_up_the_path_is_searched_but_a_shared_one(write, tmp_path):
    near = write("repo/web/.claude/workflows/a.js", HEADER)
    write("repo/.claude/workflows/a.js", HEADER)
    far = write("repo/.claude/workflows/b.js", HEADER)
    write(".claude/workflows/c.js", HEADER)
    found = Catalog(Limits()).workflows
    assert (found["a"], found["b"], "c" in found) == (near, far, True)
    tmp_path.chmod(0o777)
    assert "c" not in Catalog(Limits()).workflows


def test_a_plugin_is_found_around_the_script_and_through_a_marketplace(write):
    write("m/.claude-plugin/marketplace.json", {"plugins": [{"name": "two", "source": "./b"}, 1]})
    write("m/a/.claude-plugin/plugin.json", {"name": "one", "agents": ["./x.md", "../b", 1]})
    for name in ("a/agents/sub/deep.md", "a/x.md", "b/agents/other.md"):
        write(f"m/{name}", "Hi.")
    catalog = Catalog(Limits(), script := write("m/a/workflows/go.js", HEADER))
    names = [name for name in catalog.agent_type_names() if ":" in name]
    assert names == ["one:sub:deep", "one:x", "two:other"]
    assert catalog.workflows["one:go"] == script


def test_installed_plugins_count_unless_they_are_off_or_for_another_project(write, tmp_path):
    scopes = {"on": None, "off": None, "here": str(tmp_path / "repo"), "there": "/elsewhere"}
    installs = {
        f"{name}@m": [{"installPath": str(tmp_path / name), "projectPath": project}]
        for name, project in scopes.items()
    }
    for name in scopes:
        write(f"{name}/agents/a.md", "Hi.")
    write("repo/.claude/settings.json", {"enabledPlugins": {"off@m": False}})
    index = write("home/.claude/plugins/installed_plugins.json", {"plugins": installs})
    assert [n for n in Catalog(Limits()).agent_type_names() if ":" in n] == ["here:a", "on:a"]
    index.write_text("[broken")
    assert Catalog(Limits()).agent_type("on:a") is None


def test_an_agent_files_keys_apply_unless_the_call_has_its_own(write):
    front = "effort: high\nisolation: worktree\nmaxTurns: 4\nskills:\n  - a\n  - p:b"
    write("repo/.claude/agents/a.md", f"---\n{front}\ntools: WebFetch, Bash\n---")
    write("repo/.claude/agents/b.md", "---\neffort: 3\nisolation: no\nmaxTurns: 0\n---\nHi.")
    agent_type = Catalog(Limits()).agent_type("a")
    config = RunConfig(limits=Limits(), agent_types={"a": agent_type}, rights=["network", "shell"])
    call = Call(
        seq=1, prompt="p", label="", agent_type="a", effort="low", disallowed_tools=["Bash"]
    )
    applied = config.with_defaults(call)
    assert (applied.effort, applied.isolation, applied.max_turns) == ("low", "worktree", 4)
    assert (agent_type.skills, config.rights_of(call)) == (["a", "p:b"], {"network"})
    assert Catalog(Limits()).agent_type("b").to_json() == {"instructions": "Hi."}


GATEWAY = ModelAlias(
    id="anthropic:claude-opus-4-5", base_url="https://gw.test", prices=Prices(input=1, output=1)
)
MODELS = {"gw": GATEWAY, "gpt": ModelAlias(id="openai:gpt-5"), "haiku": ModelAlias(id="local")}


@pytest.mark.parametrize(
    ("own", "options", "expected"),
    [
        ("gpt", {"model": "sonnet"}, MODELS["gpt"]),
        ("gpt", {"model": "claude-opus-4-6"}, MODELS["gpt"]),
        ("gw", {"model": "haiku"}, MODELS["haiku"]),
        ("gw", {"model": "claude-opus-4-5"}, GATEWAY),
        (
            "gw",
            {"model": "sonnet[1m]"},
            ModelAlias(id="anthropic:claude-sonnet-5-6", base_url=GATEWAY.base_url),
        ),
        ("anthropic:claude-a", {"model": "claude-b"}, ModelAlias(id="anthropic:claude-b")),
        (
            "gpt",
            {"model": "claude-b", "provider": "anthropic"},
            ModelAlias(id="anthropic:claude-b"),
        ),
    ],
)
def test_what_a_claude_models_name_means(own, options, expected):
    settings, config = (
        Settings(models=MODELS, sandbox_probe=False),
        RunConfig(limits=Limits(), model=own),
    )
    call = Call(seq=1, prompt="p", label="", **options)
    name = capabilities_of(settings).model_for(config, config.model_asked_by(call))
    assert resolve_model(settings, name, call.provider).model_dump() == expected.model_dump()


NEEDY = """export const meta = {name: 'a', description: 'b', version: 2}
    // Search the web for nothing.
    await agent('Run npm test, and do not use the Write tool. Ask mcp__jira__find.', {colour: 1})
    for (const agentType of ['fixer']) await agent('Fix it.', {agentType})"""


async def test_a_check_names_what_a_script_will_not_get(write):
    write("repo/.claude/agents/unused.md", "---\ntools: Bash\nmodel: opus\n---")
    tools = "Edit, WebSearch, Bash(make:*), Bash(git log:*), mcp__db__query"
    write("repo/.claude/agents/fixer.md", f"---\ntools: {tools}\nmodel: sonnet\n---")
    engine = Engine(model="openai:gpt-5")
    found = await engine.check(NEEDY)
    expected = [
        "workflow:1: ignored: meta.version",
        "workflow:4: agent type 'fixer' lists Edit, but cannot edit without --allow write",
        "lists WebSearch, but cannot use the web without --allow network",
        "does not get Bash(make:*), since",
        "add [mcp.db] to wfe.toml",
        'workflow:3: ignored: agent() has no option "colour"',
        "workflow:3: a prompt says 'Run npm test', but agents cannot run commands without --allow",
        "add [mcp.jira] to wfe.toml",
        "models: sonnet means openai:gpt-5;",
    ]
    assert found == []
    for notice, words in zip(found.notices, expected, strict=True):
        assert words in notice
    granted = await engine.check(NEEDY, allow=["write", "shell", "network"])
    assert not any("without --allow" in notice for notice in granted.notices)


async def test_a_check_sees_types_in_tables_and_rights_in_options(write, tmp_path):
    body = """for (const options of [{agentType: 'kit:absent'}]) await agent('a', options)
        await agent('opus----------------------------------------x', {allow: ['write']})"""
    found = await Engine(model="local").check(HEADER + body, file=tmp_path / "no/such/folder/s.js")
    [absent, right] = found.notices
    assert "s.js:2: " in absent and "'kit:absent'" in absent and "install its plug-in" in absent
    assert right.endswith("s.js:3: `allow` only narrows; the run needs --allow write")
