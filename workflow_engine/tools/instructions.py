"""Reads a workspace's instructions for agents: CLAUDE.md or AGENTS.md, with what they import."""

import asyncio
import os
import re
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

from workflow_engine.tools.bounds import ToolError
from workflow_engine.tools.path_guard import PathGuard
from workflow_engine.tools.text_files import as_text, read_content

MAX_INSTRUCTIONS = 40_000
_MAX_IMPORT_DEPTH = 5
_MAX_FILES = 50
_CHOICES = (("CLAUDE.md", ".claude/CLAUDE.md"), ("AGENTS.md",))
_MEANT_FOR_AGENTS = ("CLAUDE.md", "AGENTS.md", "SKILL.md")
_CODE = re.compile(r"^ *```.*?(^ *```|\Z)|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<![^\s(])@([\w./-]*\w)")


async def project_instructions(guard: PathGuard) -> str:
    """Returns each file under its name, once, and each import after the file that names it."""
    texts: dict[Path, str] = {}
    for names in _CHOICES:
        for name in names:
            await _collect(guard, guard.root / name, texts, _MAX_IMPORT_DEPTH)
        if texts:
            break
    return "\n\n".join(
        f"# Project instructions from {guard.name(path)}\n\n{text}" for path, text in texts.items()
    )


def read_without_git(root: Path, path: Path) -> tuple[Path, str] | None:
    """Returns the real path and text of a file that is written for agents, ignored or not."""
    real = Path(os.path.realpath(path))
    if real.name in _MEANT_FOR_AGENTS and real.is_relative_to(root):
        with suppress(ToolError, OSError, RuntimeError):
            if real.resolve(strict=True) == real:  # `realpath` gives up at a loop of links.
                return real, _text(real)
    return None


async def _collect(guard: PathGuard, path: Path, texts: dict[Path, str], depth: int) -> None:
    if len(texts) >= _MAX_FILES or not (found := await _read(guard, path)):
        return
    real, text = found
    if real in texts or not text:
        return
    texts[real] = text
    imports = _IMPORT.findall(_CODE.sub("", text[:MAX_INSTRUCTIONS])) if depth else []
    for name in dict.fromkeys(imports):
        await _collect(guard, real.parent / name, texts, depth - 1)


async def _read(guard: PathGuard, path: Path) -> tuple[Path, str] | None:
    with suppress(ToolError, OSError):
        # One stat costs less than a thread, and most of these files do not exist.
        if not os.path.isfile(path):  # noqa: ASYNC240, PTH113
            return None
        if found := await asyncio.to_thread(read_without_git, guard.root, path):
            return found
        real = await guard.admit(str(path))
        return real, await asyncio.to_thread(_text, real)
    return None


def _text(path: Path) -> str:
    return as_text(read_content(path).removeprefix(BOM_UTF8)).replace("\r\n", "\n").strip()
