"""Finds a workspace's skills, which are folders with a SKILL.md, and loads one on request."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

lazy import yaml

from workflow_engine.tools.bounds import ToolError
from workflow_engine.tools.instructions import read_without_git
from workflow_engine.tools.tool import Tool

_FOLDERS = (".wfe/skills", ".claude/skills", ".agents/skills", ".codex/skills")
_MAX_DESCRIPTION = 250
_MAX_LISTING = 8_000
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)?---[ \t]*(?:\n|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    folder: str
    """Relative to the workspace."""
    body: str
    is_offered: bool
    """False if only an agent type's `skills` may load it."""

    def text(self) -> str:
        body = self.body.replace("${CLAUDE_SKILL_DIR}", self.folder)
        return f"# Skill {self.name}, whose files are in {self.folder}\n\n{body}"


class LoadSkill(Tool[Mapping[str, Skill]]):
    """Load a skill's instructions."""

    name = "load_skill"

    skill: str

    async def run(self, context: Mapping[str, Skill]) -> str:
        if skill := skill_named(self.skill, context):
            return skill.text()
        raise ToolError(f"there is no skill {self.skill!r}; use one of {', '.join(context)}")


def find_skills(root: Path) -> dict[str, Skill]:
    """Returns the skills by name. The first folder that has a name wins."""
    folders = [*_FOLDERS, "skills"] if (root / ".claude-plugin").is_dir() else _FOLDERS
    skills: dict[str, Skill] = {}
    for folder in folders:
        for path in sorted((root / folder).glob("*/SKILL.md")):
            if found := read_without_git(root, path):
                real, text = found
                skill = _parse(str(real.parent.relative_to(root)), text)
                skills.setdefault(skill.name, skill)
    return skills


def skill_named(name: str, skills: Mapping[str, Skill]) -> Skill | None:
    """Also finds a skill that is named as a command, `/name`, or with its plug-in, `kit:name`."""
    return skills.get(name) or skills.get(name.removeprefix("/").rpartition(":")[2])


def skill_listing(skills: list[Skill]) -> str:
    """Returns the list for the system prompt. A long one has names alone."""
    listing = "\n".join(f"- {skill.name}: {skill.description}" for skill in skills)
    if len(listing) > _MAX_LISTING:
        listing = ", ".join(skill.name for skill in skills)[:_MAX_LISTING]
    return listing and f"# Skills\n\nWhen one fits your task, use load_skill first.\n{listing}"


@lru_cache(maxsize=512)
def _parse(folder: str, text: str) -> Skill:
    front = _FRONT_MATTER.match(text)
    fields = _fields(front[1] or "") if front else {}
    body = text[front.end() :].strip() if front else text
    description = fields.get("description") or body.partition("\n")[0]
    return Skill(
        name=fields.get("name") or Path(folder).name,
        description=" ".join(description.split())[:_MAX_DESCRIPTION],
        folder=folder,
        body=body,
        is_offered=fields.get("disable-model-invocation", "").lower() != "true",
    )


def _fields(front_matter: str) -> dict[str, str]:
    try:
        fields = yaml.load(front_matter, yaml.BaseLoader)
    except yaml.YAMLError, RecursionError:  # Descriptions often hold a colon without quotes.
        fields = dict(re.findall(r"(?m)^([\w-]+): *(.*\S)", front_matter))
    items = fields.items() if isinstance(fields, dict) else ()
    return {key: value for key, value in items if isinstance(value, str)}
