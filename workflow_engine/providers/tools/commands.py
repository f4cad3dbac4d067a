"""Runs a shell command, for the script's `shell()` hook and for an agent's tool."""

import shutil
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from workflow_engine.core.settings import Settings
from workflow_engine.machine.processes import run_process
from workflow_engine.machine.secrets import command_environment

# What shells report for a command that cannot be run, and add to the number of a fatal signal.
_CANNOT_RUN = 126
_SIGNALLED = 128


async def run_shell(
    command: str, folder: Path | None, settings: Settings, max_output_bytes: int
) -> dict[str, Any]:
    """Gives `{exitCode, stdout, stderr}`. With no folder, it runs in an empty temporary one."""
    place = nullcontext(folder) if folder else TemporaryDirectory(ignore_cleanup_errors=True)
    with place as cwd:
        try:
            finished = await run_process(
                [shutil.which("bash") or "/bin/sh", "-c", "--", command],
                cwd=Path(cwd),
                env=command_environment(settings),
                max_output_bytes=max_output_bytes,
            )
        except (OSError, ValueError) as error:  # Too long for an argument, or it holds a NUL.
            return {"exitCode": _CANNOT_RUN, "stdout": "", "stderr": f"cannot run: {error}"}
    code = finished.exit_code
    return {
        "exitCode": code if code >= 0 else _SIGNALLED - code,
        "stdout": finished.stdout.decode(errors="replace"),
        "stderr": finished.stderr.decode(errors="replace"),
    }
