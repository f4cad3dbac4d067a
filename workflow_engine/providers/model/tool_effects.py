"""Keeps track of what a conversation's tools do, so that another worker can go on with it."""

import asyncio
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_ai import RunContext, ToolsetTool, WrapperToolset
from pydantic_ai.exceptions import ToolFailed

from workflow_engine.tools.bounds import ToolError
from workflow_engine.tools.reading import ReadFile
from workflow_engine.tools.text_files import read_content
from workflow_engine.tools.writing import WriteFile

_INTERRUPTED = (
    "This call was interrupted, and its outcome is unknown: it may have run in full, in part or "
    "not at all. Its changes to files may be missing. Check before you rely on it or repeat it."
)


@dataclass
class TurnEffects:
    """What the tools of one response have done."""

    is_repeat: bool = False
    """Whether an earlier attempt may have begun these calls."""
    paths: set[str] = field(default_factory=set)
    acted: bool = False
    seen: dict[str, int] = field(default_factory=dict)
    """The digest of each file whose content the model has come to know."""

    def clear(self) -> None:
        self.is_repeat = self.acted = False
        self.paths, self.seen = set(), {}


@dataclass
class TrackedToolset(WrapperToolset[None]):
    """Notes each tool's effects, and never runs a command or an MCP tool for a second time."""

    folder: Path | None
    seen: Mapping[str, int]
    """The digests from earlier turns."""
    effects: TurnEffects

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[None], tool: ToolsetTool[None]
    ) -> Any:
        effect = (tool.tool_def.metadata or {}).get("effect", "external")
        if effect == "external":
            self.effects.acted = True
            if self.effects.is_repeat:
                raise ToolFailed(_INTERRUPTED)
        is_tracked = effect == "edit" or (name == ReadFile.name and await self._can_write(ctx))
        if not is_tracked or not (path := self._relative(tool_args.get("path"))):
            return await super().call_tool(name, tool_args, ctx, tool)
        was_known = effect == "edit" and await self._recall(path, tool_args, ctx)
        result = await super().call_tool(name, tool_args, ctx, tool)
        if effect == "edit":
            self.effects.paths.add(path)
        if was_known or name in (ReadFile.name, WriteFile.name):
            self.effects.seen[path] = await asyncio.to_thread(self._digest, path)
        return result

    async def _can_write(self, ctx: RunContext[None]) -> bool:
        return WriteFile.name in await self.get_tools(ctx)

    async def _recall(self, path: str, tool_args: dict[str, Any], ctx: RunContext[None]) -> bool:
        """Returns whether the model knows the file as it is now. If so, write_file is told too.

        write_file replaces only what it has seen read, and forgets that when an attempt ends.
        """
        known = {self.effects.seen.get(path, self.seen.get(path))} - {None}
        if self.effects.is_repeat and isinstance(content := tool_args.get("content"), str):
            known.add(zlib.crc32(content.encode(errors="replace")))  # It may have been written.
        if not known or await asyncio.to_thread(self._digest, path) not in known:
            return False
        if reader := (await self.get_tools(ctx)).get(ReadFile.name):
            with suppress(ToolFailed):
                await super().call_tool(ReadFile.name, {"path": path}, ctx, reader)
        return True

    def _relative(self, path: object) -> str | None:
        """Returns the file's one name in the workspace, or None if the tool will refuse it."""
        if self.folder is None or not isinstance(path, str):
            return None
        try:
            return (self.folder / path).resolve().relative_to(self.folder.resolve()).as_posix()
        except OSError, RuntimeError, ValueError:
            return None

    def _digest(self, path: str) -> int:
        """Returns -1 for a file that cannot be read."""
        assert self.folder
        try:
            return zlib.crc32(read_content(self.folder / path))
        except OSError, ToolError:
            return -1
