"""Searches files in a process of its own.

In a thread, every file would take the GIL from the worker's loop several times over, and a large
search on a busy worker would run out of time.
"""

import json
import sys
from pathlib import Path

import re2

from workflow_engine.core.limits import MIB
from workflow_engine.core.settings import Settings
from workflow_engine.machine.processes import run_process
from workflow_engine.machine.secrets import command_environment, known_secrets
from workflow_engine.tools.bounds import ToolError

_BOOT = (
    "import sys; sys.path += sys.argv[1:]; "
    "from workflow_engine.tools.search_program import main; main()"
)
# The rest of this process's import path may hold a folder in which agents write.
_IMPORT_PATH = (Path(re2.__file__).parents[1], Path(__file__).parents[2])


async def search(folder: Path, names: list[str], pattern: str, settings: Settings) -> str:
    """Returns a page of the lines that match in these files, or raises `ToolError`."""
    finished = await run_process(
        [sys.executable, "-I", "-S", "-c", _BOOT, *_IMPORT_PATH],
        cwd=Path("/"),
        env=command_environment(settings),
        stdin=json.dumps([str(folder), names, pattern, known_secrets(settings)]).encode(),
        max_output_bytes=MIB,
        leaves_nothing=True,
    )
    if finished.exit_code:
        said = finished.stderr.decode(errors="replace").strip()
        raise ToolError(said or "the search was killed; try it again")
    text: str = json.loads(finished.stdout)
    return text
