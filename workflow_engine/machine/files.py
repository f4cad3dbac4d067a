"""Reads a file that the user names, and deletes a folder."""

import os
from pathlib import Path

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.machine.processes import run_process


def read_text(
    path: Path | None, kind: str, code: ErrorCode = ErrorCode.INVALID_ARGUMENT, limit: int = -1
) -> str:
    """Reads a file, or stdin for None. `limit` lets a huge one be refused without being read."""
    try:
        with open(path or 0, encoding="utf-8-sig", closefd=bool(path)) as file:
            return file.read(limit)
    except OSError as error:
        problem = f"{error.strerror}; check the path"
    except UnicodeDecodeError:
        problem = "it is not UTF-8; save it with that encoding"
    raise WorkflowError(code, f"cannot read the {kind} {path or 'on stdin'}: {problem}")


async def remove_folder(folder: Path) -> None:
    # Processes rather than a thread, which would go on deleting after a cancel had freed the lock.
    for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        await run_process([*command, folder], env=os.environ, max_output_bytes=1024)
