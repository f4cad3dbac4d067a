from pathlib import Path

from tests.providers.assignments import assign
from tests.support.repositories import write
from tests.tools.hands import Hands
from workflow_engine.core.settings import Settings
from workflow_engine.tools.toolbox import Toolbox

SKILLS = {
    ".claude/skills/ship/SKILL.md": "---\ndescription: >\n  Ships a\n  release\n---\nSHIP-BODY",
    ".agents/skills/x/SKILL.md": "---\r\nname: lint\r\ndescription: Use: always\r\n---\r\nLINT-MD",
    ".wfe/skills/wipe/SKILL.md": "---\ndisable-model-invocation: true\n---\nWIPE-BODY",
}


async def prompt(folder: Path | None, **fields) -> str | None:
    call = assign(folder=folder, **fields)
    return await Toolbox(Settings()).system_prompt(
        folder, call.access, call.instructions, call.skills
    )


async def test_a_call_with_no_workspace_is_told_only_what_its_type_says():
    assert await prompt(None) is None
    assert await prompt(None, instructions="Be brief.") == "Be brief."


async def test_agents_md_is_used_where_there_is_no_claude_md(folder):
    write(folder, {"AGENTS.md": "FOR-ALL"})
    assert "FOR-ALL" in await prompt(folder)

    write(folder, {"CLAUDE.md": "FOR-CLAUDE"})
    text = await prompt(folder, instructions="MY-TYPE")
    assert "FOR-ALL" not in text
    assert text.endswith("FOR-CLAUDE\n\nMY-TYPE")


async def test_imports_are_followed_once_and_not_from_code(folder):
    rules = "See @docs/a.md. Not `@b.md`, me@b.md or @missing\n```\n@b.md\n```"
    imported = {"docs/a.md": "ONE @c.md @../CLAUDE.md", "docs/c.md": "TWO @a.md", "b.md": "NEVER"}
    write(folder, {"CLAUDE.md": rules} | imported)

    text = await prompt(folder)

    assert [text.count(mark) for mark in ("See", "ONE", "TWO", "NEVER")] == [1, 1, 1, 0]


async def test_no_import_or_link_shows_what_read_file_would_not(folder, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "dummy-HIDDEN-0123456789")
    rules = f"@.env @local @../CLAUDE.md @{folder.parent}/CLAUDE.md dummy-HIDDEN-0123456789"
    write(folder, {"AGENTS.md": rules, ".gitignore": "local", ".env": "HIDDEN", "local": "HIDDEN"})
    write(folder.parent, {"CLAUDE.md": "HIDDEN", "skills/a/SKILL.md": "HIDDEN"})
    (folder / "CLAUDE.md").symlink_to(".env")
    (folder / ".claude").symlink_to(folder.parent)

    text = await prompt(folder)

    assert "@local" in text
    assert "HIDDEN" not in text


async def test_the_prompt_is_bounded_and_the_same_in_every_checkout(tmp_path):
    many = {f".claude/skills/s{n}/SKILL.md": "words " * 100 for n in range(60)}
    for name in ("one", "two"):
        write(tmp_path / name, SKILLS | many | {"CLAUDE.md": "rule\n" * 50_000})

    one, two = [await prompt(tmp_path / name, skills=("ship",)) for name in ("one", "two")]

    assert one == two
    assert len(one) < 42_000
    assert all(mark in one for mark in ("[Cut here", "s59", "SHIP-BODY"))


async def test_skills_are_listed_and_loaded_on_demand(folder):
    write(folder, SKILLS | {".gitignore": ".claude", ".claude/skills/ship/steps.md": "STEPS"})
    hands = await Hands.of(folder=folder)

    assert (await prompt(folder)).endswith("first.\n- ship: Ships a release\n- lint: Use: always")
    loaded = await hands.use("load_skill", skill="ship")
    assert loaded.endswith(".claude/skills/ship\n\nSHIP-BODY")
    assert await hands.use("read_file", path=".claude/skills/ship/steps.md") == "1\tSTEPS"
    assert "use one of ship, lint" in await hands.refusal("load_skill", skill="wipe")


async def test_a_type_without_the_skill_tool_gets_only_the_skills_that_it_names(folder):
    write(folder, SKILLS)

    text = await prompt(folder, tools={"Read"}, skills=("kit:lint", "wipe", "gone"))

    assert all(mark in text for mark in ("LINT-MD", "WIPE-BODY", "gone is not available"))
    assert "ship" not in text
    assert (await Hands.of(folder=folder, tools={"Read"})).bound_tools.keys() == {"read_file"}
