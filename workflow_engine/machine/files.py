"""Reads a file that the user names."""

from pathlib import Path

from workflow_engine.core.errors import ErrorCode, WorkflowError


def read_text(
    path: Path, kind: str, code: ErrorCode = ErrorCode.INVALID_ARGUMENT, most: int = -1
) -> str:
    """At most `most` characters, so that a huge file can be refused without being read."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(most)
    except OSError as error:
        problem = f"{error.strerror}; check the path"
    except UnicodeDecodeError:
        problem = "it is not UTF-8; save it with that encoding"
    raise WorkflowError(code, f"cannot read the {kind} {path}: {problem}")
