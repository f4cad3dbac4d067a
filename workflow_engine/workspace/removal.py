"""Deletes a folder that may be huge, or that a build has made read-only."""

import os
from pathlib import Path

from workflow_engine.machine.processes import run_process


async def remove_folder(folder: Path) -> None:
    # Processes rather than a thread, which would go on deleting after a cancel had freed the lock.
    for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        await run_process([*command, folder], env=os.environ, max_output_bytes=1024)
