"""Reads and rewrites text files. Everything here blocks, so it belongs in a thread."""

import fcntl
import os
import re
import secrets
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from workflow_engine.tools.bounds import MAX_FILE_BYTES, MAX_LINE, ToolError, shortened

_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


def as_text(content: bytes) -> str:
    r"""Returns what a model is shown, where a byte that is not UTF-8 looks like `\xe9`."""
    return content.decode(errors="backslashreplace")


def shown_line(line: bytes) -> str:
    return shortened(as_text(line.rstrip(b"\r\n")), MAX_LINE)


def as_bytes(text: str, content: bytes) -> bytes:
    """Undoes `as_text` for text that is meant for a file that now holds `content`."""
    if is_utf8(content):
        return text.encode()
    if foreign := [
        char for char in set(text) if not char.isascii() and char.encode() not in content
    ]:
        raise ToolError(
            f"the file is not UTF-8, so {min(foreign)!r} cannot be used; write each byte over 127 "
            r"as read_file shows it, such as \xe9"
        )
    encoded = text.encode()
    if any(escape[0] in content for escape in _ESCAPED_BYTE.finditer(encoded)):
        raise ToolError(
            r"the file is not UTF-8 and also spells out escapes such as \xe9, so one could be "
            "taken for the other; use edit_file on text that has none"
        )
    return _ESCAPED_BYTE.sub(lambda escape: bytes([int(escape[1], 16)]), encoded)


def is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


def masked(content: bytes, replacements: Mapping[str, str]) -> bytes:
    """Returns the content without the secrets, before a search or a cut can reveal part of one."""
    for secret, mask in replacements.items():
        if "\n" not in secret:  # Lines keep their numbers. A key's lines are secrets themselves.
            content = content.replace(os.fsencode(secret), mask.encode())
    return content


def read_content(path: Path) -> bytes:
    content = read_bytes(path)
    if b"\0" in content:
        raise ToolError(f"{path.name} is not a text file")
    return content


def read_bytes(path: Path) -> bytes:
    # Opening a named pipe would wait for ever.
    if not stat.S_ISREG(path.lstat().st_mode):
        raise ToolError(f"{path.name} is not a regular file")
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_FILE_BYTES:
            raise ToolError(f"{path.name} is over {MAX_FILE_BYTES} bytes")
        return file.read(size)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps out other threads and processes. The lock is the folder's, as files get replaced."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def replace_content(path: Path, content: bytes) -> None:
    """Replaces a file atomically. A hard link's other names keep the old content."""
    if len(content) > MAX_FILE_BYTES:
        raise ToolError(f"{path.name} would be over {MAX_FILE_BYTES} bytes")
    if b"\0" in content:
        raise ToolError("a text file cannot hold a NUL")
    draft = path.with_name(f".wfe-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                _inherit(file.fileno(), path)
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _inherit(draft: int, path: Path) -> None:
    if not os.access(path, os.W_OK):
        raise ToolError(f"{path.name} is read-only")
    old = path.stat()
    with suppress(PermissionError):
        os.fchown(draft, old.st_uid, old.st_gid)
    os.fchmod(draft, stat.S_IMODE(old.st_mode))
