"""Reads images and PDFs, which a model is given as they are."""

import asyncio
import re
from pathlib import Path

from pydantic_ai import BinaryContent

from workflow_engine.core.limits import MIB
from workflow_engine.tools.bounds import ToolError
from workflow_engine.tools.path_guard import PathGuard
from workflow_engine.tools.text_files import read_bytes

MEDIA_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")
MAX_IMAGE_BYTES = 3_750_000
"""This is 5 MB in base64, beyond which a vendor may refuse the whole request."""
MAX_PDF_BYTES = 10 * MIB

# Vendors refuse a type that the bytes do not match, so a file's name does not decide it.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


async def read_attachment(folder: Path | PathGuard, path: str) -> BinaryContent:
    """Returns an image or PDF of the workspace under read_file's rules, or raises `ToolError`.

    Given a call's `path_guard` for the folder, it also reaches the ignored files that the run made.
    """
    guard = folder if isinstance(folder, PathGuard) else PathGuard(folder)
    try:
        return await asyncio.to_thread(read_media, await guard.admit(path))
    except (OSError, ValueError) as error:
        raise ToolError(f"{path} cannot be read: {getattr(error, 'strerror', error)}") from None


def read_media(path: Path) -> BinaryContent:
    return as_media(read_bytes(path), path.name)


def as_media(data: bytes, name: str) -> BinaryContent:
    media_type = next((kind for kind, start in _SIGNATURES.items() if re.match(start, data)), None)
    if media_type is None:
        raise ToolError(f"{name} is not a PNG, JPEG, GIF, WebP or PDF file")
    limit = MAX_IMAGE_BYTES if media_type.startswith("image/") else MAX_PDF_BYTES
    if len(data) > limit:
        raise ToolError(f"{name} is over {limit} bytes; use a smaller copy")
    return BinaryContent(data, media_type=media_type)
