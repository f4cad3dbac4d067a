"""The tools that read, list and search files."""

import asyncio
import io
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import bracex
from pathspec import PathSpec
from pydantic import Field, PositiveInt

from workflow_engine.core.values import well_formed
from workflow_engine.machine.secrets import known_secrets
from workflow_engine.tools.access import ToolKind
from workflow_engine.tools.bounds import OutputPage
from workflow_engine.tools.media import MEDIA_SUFFIXES, read_media
from workflow_engine.tools.search import search
from workflow_engine.tools.text_files import is_utf8, masked, read_content, shown_line
from workflow_engine.tools.tool import ToolContext, WorkspaceTool
from workflow_engine.tools.toolset import ToolResult

_NOT_UTF8 = "\n[This file is not UTF-8. Each \\xNN is one byte; write it the same way in an edit.]"


class ReadFile(WorkspaceTool):
    """Read a text file, with line numbers, or an image or PDF."""

    name = "read_file"
    needs = ToolKind.READ

    path: str
    offset: PositiveInt = 1
    """First line."""
    limit: PositiveInt = 2000

    async def run(self, context: ToolContext) -> ToolResult:
        path = await context.guard.admit(self.path)
        if path.suffix.lower() in MEDIA_SUFFIXES:
            return await asyncio.to_thread(read_media, path)
        return await asyncio.to_thread(self._read, path, context)

    def _read(self, path: Path, context: ToolContext) -> str:
        content = read_content(path)
        context.seen[path] = hash(content)
        shown = masked(content, known_secrets(context.settings))
        lines = islice(_numbered(shown), self.offset - 1, None)
        page = OutputPage()
        page.extend(f"{number}\t{shown_line(line)}" for number, line in islice(lines, self.limit))
        page.full |= next(lines, None) is not None
        text = page.text(
            if_empty=f"The file has no line {self.offset}.",
            if_full=f"There is more; go on with offset={self.offset + len(page.lines)}.",
        )
        return text + _NOT_UTF8 if page.lines and not is_utf8(content) else text


class _Walk(WorkspaceTool):
    path: str = "."
    glob: str = Field("", max_length=1000)
    """As in *.py or src/**/*.{js,ts}"""

    async def _files(self, context: ToolContext) -> list[str]:
        start = await context.guard.admit(self.path)
        names = await context.guard.files(start)
        if not self.glob:
            return names
        return await asyncio.to_thread(_matching, self.glob, names, context.guard.name(start))


class ListFiles(_Walk):
    """List files at any depth. Git-ignored folders are skipped unless path names one."""

    name = "list_files"
    needs = ToolKind.LIST

    async def run(self, context: ToolContext) -> str:
        page = OutputPage()
        page.extend(await self._files(context))
        return page.text(if_empty="No files.", if_full="There are more; narrow path or glob.")


class SearchFiles(_Walk):
    """Find matching lines in files."""

    name = "search_files"
    needs = ToolKind.SEARCH

    pattern: str = Field(min_length=1, max_length=10_000)
    """RE2 regex; (?i) ignores case."""

    async def run(self, context: ToolContext) -> str:
        names = await self._files(context)
        return await search(context.guard.root, names, self.pattern, context.settings)


def _matching(glob: str, names: list[str], folder: str) -> list[str]:
    """Returns the names that match a glob, read from the workspace or from the given folder."""
    globs = bracex.expand(glob.removeprefix("./"), keep_escapes=True, limit=100)
    spec = PathSpec.from_lines("gitignore", globs, backend="re2")

    def matches(text: str) -> bool:
        return any(map(spec.match_file, {text, text.removeprefix(f"{folder}/")}))

    return [name for name in names if matches(well_formed(name))]


def _numbered(content: bytes) -> Iterator[tuple[int, bytes]]:
    return enumerate(io.BytesIO(content.removeprefix(BOM_UTF8)), 1)
