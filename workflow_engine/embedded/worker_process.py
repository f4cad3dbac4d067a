"""The embedded worker, as its engine sees it. worker_main.py is the other side."""

import asyncio
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from workflow_engine.core.settings import Settings

_STOP_SECONDS = 10


class WorkerProcess:
    def __init__(self, settings: Settings, pool: str, log: Path, locks: Sequence[int]) -> None:
        # -P keeps the current directory, which may be anyone's repository, off the import path.
        module = "workflow_engine.embedded.worker_main"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, pool, *map(str, locks)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=locks,
                start_new_session=True,  # Ctrl-C is for the engine, which cancels in good order
            )
        self._reaper = threading.Thread(target=self._process.wait, daemon=True)
        self._reaper.start()
        self._say(settings.model_dump_json(exclude_unset=True))

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    def detach(self) -> None:
        """From now on it outlives the engine, until its runs have ended."""
        self._say("detach")

    def let_go(self) -> None:
        with suppress(BrokenPipeError):
            self._pipe.close()

    async def stop(self) -> None:
        self._process.terminate()
        await asyncio.to_thread(self._reaper.join, _STOP_SECONDS)
        self._process.kill()

    @property
    def _pipe(self) -> IO[bytes]:
        assert self._process.stdin
        return self._process.stdin

    def _say(self, line: str) -> None:
        with suppress(BrokenPipeError):  # its exit code tells of that
            self._pipe.write(f"{line}\n".encode())
            self._pipe.flush()
