"""Writes what an agent is told before its task.

It holds no absolute path and no time, and what all agents share comes first, so vendors cache it.
"""

import asyncio
from collections.abc import Mapping, Sequence

from workflow_engine.core.settings import Settings
from workflow_engine.core.values import well_formed
from workflow_engine.machine.secrets import mask_secrets
from workflow_engine.tools.access import ToolAccess
from workflow_engine.tools.instructions import MAX_INSTRUCTIONS, project_instructions
from workflow_engine.tools.path_guard import PathGuard
from workflow_engine.tools.skills import Skill, find_skills, skill_listing, skill_named

_ROLE = (
    "A script reads your last message, and nobody can answer questions: do the task, then give "
    "only its result. Paths are relative to the workspace."
)


async def write_system_prompt(
    guard: PathGuard | None,
    access: ToolAccess,
    instructions: str | None,
    preloaded: Sequence[str],
    settings: Settings,
) -> str | None:
    skills = await asyncio.to_thread(find_skills, guard.root) if guard else {}
    offered = [skill for skill in skills.values() if skill.is_offered and access.lists("Skill")]
    loaded = "\n\n".join(_loaded(name, skills) for name in dict.fromkeys(preloaded))
    parts = [
        _ROLE if guard else None,
        _sendable(await project_instructions(guard), settings) if guard else None,
        _sendable(skill_listing(offered), settings),
        instructions,
        _sendable(loaded, settings),
    ]
    return "\n\n".join(filter(None, parts)) or None


def _loaded(name: str, skills: Mapping[str, Skill]) -> str:
    skill = skill_named(name, skills)
    return skill.text() if skill else f"The skill {name} is not available."


def _sendable(text: str, settings: Settings) -> str:
    text = text and well_formed(mask_secrets(text, settings))
    if len(text) <= MAX_INSTRUCTIONS:
        return text
    return f"{text[:MAX_INSTRUCTIONS]}\n[Cut here. The rest is in the files.]"
