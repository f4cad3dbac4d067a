"""Private pools. Engines share a Redis but not their settings or keys, so never their tasks."""

from pathlib import Path
from typing import BinaryIO

from workflow_engine.machine.locks import is_free, new_lock
from workflow_engine.store.fleet import Fleet


class PrivatePools:
    """A pool lives for as long as a process holds its lock."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)

    def create(self, pool: str) -> BinaryIO:
        return new_lock(self._lock(pool))

    async def clear_dead(self, fleet: Fleet) -> None:
        pools = {*await fleet.active_pools(), *(path.stem for path in self._folder.glob("*.lock"))}
        for pool in pools:
            if is_free(self._lock(pool)):
                await fleet.abandon(pool, "the run was interrupted: its process is gone")
                self._lock(pool).unlink(missing_ok=True)

    def _lock(self, pool: str) -> Path:
        return self._folder / f"{pool}.lock"
