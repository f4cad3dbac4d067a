"""Reads a file that the user names, and deletes a folder."""

import os
from pathlib import Path

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.machine.processes import run_process


def read_text(
    path: Path, kind: str, code: ErrorCode = ErrorCode.INVALID_ARGUMENT, limit: int = -1
) -> str:
    """At most `limit` characters, so that a huge file can be refused without being read."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(limit)
    except OSError as error:
        problem = f"{error.strerror}; check the path"
    except UnicodeDecodeError:
        problem = "it is not UTF-8; save it with that encoding"
    raise WorkflowError(code, f"cannot read the {kind} {path}: {problem}")


async def remove_folder(folder: Path) -> None:
    # Processes rather than a thread, which would go on deleting after a cancel had freed the lock.
    for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        await run_process([*command, folder], env=os.environ, max_output_bytes=1024)
