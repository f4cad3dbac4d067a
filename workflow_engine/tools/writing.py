"""The tools that change files. They work on bytes, so what they do not replace stays as it was."""

import asyncio
import re
from abc import abstractmethod
from codecs import BOM_UTF8
from pathlib import Path

from pydantic import Field

from workflow_engine.machine.folders import data_folder
from workflow_engine.machine.secrets import MASK, known_secrets
from workflow_engine.tools.access import ToolKind
from workflow_engine.tools.bounds import MAX_FILE_BYTES, ToolError
from workflow_engine.tools.text_files import (
    as_bytes,
    locked,
    masked,
    read_content,
    replace_content,
)
from workflow_engine.tools.tool import ToolContext, WorkspaceTool

_LINE_END = re.compile(rb"\r?\n")
_MASK_ADVICE = f"{MASK} only stands for a secret in the file; use edit_file on the text around it"


class _Change(WorkspaceTool):
    path: str

    async def run(self, context: ToolContext) -> str:
        path = await context.guard.admit_to_write(self.path)
        await _refuse_submodule(path, context)
        change = asyncio.ensure_future(asyncio.to_thread(self._change, path, context))
        try:
            return await asyncio.shield(change)
        finally:
            # A thread cannot be cancelled, and must not write once its call is over.
            await asyncio.wait([change])

    @abstractmethod
    def _change(self, path: Path, context: ToolContext) -> str: ...


class EditFile(_Change):
    """Replace a piece of text in a file."""

    name = "edit_file"
    needs = ToolKind.EDIT

    old_text: str = Field(min_length=1)
    """The exact text to replace, without line numbers. It must occur once, unless replace_all."""
    new_text: str
    replace_all: bool = False

    def _change(self, path: Path, context: ToolContext) -> str:
        with locked(path):
            before = read_content(path)
            after, count = self._edited(before)
            _save(path, before, after, context)
            if context.seen.get(path) == hash(before):
                context.seen[path] = hash(after)
        return f"Replaced {count} in {self.path}."

    def _edited(self, content: bytes) -> tuple[bytes, int]:
        old = _LINE_END.sub(b"\n", as_bytes(self.old_text, content))
        new = _LINE_END.sub(b"\n", as_bytes(self.new_text, content))
        plain = content.replace(b"\r\n", b"\n")
        count = plain.count(old)
        if count == 0 and MASK in self.old_text:
            raise ToolError(_MASK_ADVICE)
        if count == 0:
            raise ToolError("old_text is not in the file; read it again and copy the text exactly")
        if count > 1 and not self.replace_all:
            raise ToolError(f"old_text occurs {count} times; include more lines or set replace_all")
        if len(plain) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
            raise ToolError(f"the file would be over {MAX_FILE_BYTES} bytes")
        pattern = _LINE_END.pattern.join(map(re.escape, old.split(b"\n")))
        usual = _line_end(content) or b"\n"
        return re.subn(
            pattern, lambda found: new.replace(b"\n", _line_end(found[0]) or usual), content
        )


class WriteFile(_Change):
    """Create a file, or replace the whole of one that you have read."""

    name = "write_file"
    needs = ToolKind.WRITE

    content: str

    def _change(self, path: Path, context: ToolContext) -> str:
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path):
            before = read_content(path) if path.exists() else b""
            if before and context.seen.get(path) != hash(before):
                raise ToolError(f"{self.path} holds text that you have not seen; read it first")
            after = self._styled_like(before)
            _save(path, before, after, context)
            context.seen[path] = hash(after)
        return f"Wrote {self.path}."

    def _styled_like(self, before: bytes) -> bytes:
        after = as_bytes(self.content, before)
        if end := _line_end(before):
            after = _LINE_END.sub(end, after)
        return BOM_UTF8 + after.removeprefix(BOM_UTF8) if before.startswith(BOM_UTF8) else after


async def _refuse_submodule(path: Path, context: ToolContext) -> None:
    """Only in the engine's checkouts. In a user's own folder, a file stays as it is written."""
    is_checkout = path.is_relative_to((data_folder(context.settings) / "workspaces").resolve())
    if is_checkout and (name := await context.guard.submodule_around(path)):
        raise ToolError(
            f"{name} is a git submodule, and changes inside one are not kept; "
            "they need a run whose workspace is the submodule's own repository"
        )


def _line_end(content: bytes) -> bytes | None:
    found = _LINE_END.search(content)
    return found[0] if found else None


def _save(path: Path, before: bytes, after: bytes, context: ToolContext) -> None:
    gains_mask = after.count(MASK.encode()) > before.count(MASK.encode())
    if gains_mask and masked(before, known_secrets(context.settings)) != before:
        raise ToolError(_MASK_ADVICE)
    if path.name.casefold() == ".gitignore" and not _only_ignores_more(before, after):
        raise ToolError("a .gitignore may only gain rules, and none that starts with !")
    replace_content(path, after)


def _only_ignores_more(before: bytes, after: bytes) -> bool:
    """Returns whether no rule is lifted, which would let an agent read what that rule hid."""
    to_keep = _rules(before)[::-1]
    for rule in _rules(after):
        if to_keep and rule == to_keep[-1]:
            to_keep.pop()
        elif rule.startswith(b"!"):
            return False
    return not to_keep


def _rules(gitignore: bytes) -> list[bytes]:
    lines = _LINE_END.split(gitignore.removeprefix(BOM_UTF8))
    return [line for line in lines if line and not line.startswith(b"#")]
