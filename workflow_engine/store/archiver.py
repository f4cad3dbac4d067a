"""Moves ended calls' journals from Redis to the archive, and deletes those of deleted runs.

Redis keeps the chores that are due. Each is leased, done, and only then struck off, and doing one
twice is harmless. So a process may die at any point.
"""

import asyncio
import logging

from workflow_engine.store.archive import Archive, ArchiveError
from workflow_engine.store.codec import Record, decode
from workflow_engine.store.journal import read_journal
from workflow_engine.store.link import Link

logger = logging.getLogger(__name__)

_CHORES_AT_ONCE = 8
_POLL_SECONDS = 1
_MAX_RETRY_SECONDS = 30


class _Chore(Record, kw_only=True):
    run_id: str
    seq: int | None = None
    """The call whose journal is to be moved, or None if the run's objects are to be deleted."""
    length: int = 0
    lease: int


class Archiver:
    def __init__(self, link: Link, archive: Archive) -> None:
        self._link = link
        self._archive = archive
        self._is_failing = False

    async def keep_draining(self) -> None:
        pause = _POLL_SECONDS
        while True:
            try:
                await self.drain()
            except Exception:
                logger.exception("archiving failed")
            pause = min(pause * 2, _MAX_RETRY_SECONDS) if self._is_failing else _POLL_SECONDS
            await asyncio.sleep(pause)

    async def drain(self, *, even_leased: bool = False) -> None:
        """Does chores until none is due or one fails. Of a series of failures it logs the first."""
        request = {"count": _CHORES_AT_ONCE, "evenLeased": even_leased}
        while chores := await self._link.call_with_retry("take_chores", request):
            problems = await asyncio.gather(*(self._do(decode(text, _Chore)) for text in chores))
            problem = next(filter(None, problems), None)
            if problem and not self._is_failing:
                logger.warning("%s", problem)
            elif self._is_failing and not problem:
                logger.warning("the archive works again")
            self._is_failing = bool(problem)
            if problem:
                return

    async def _do(self, chore: _Chore) -> str | None:
        problem = None
        try:
            if chore.seq is None:
                await self._archive.delete(chore.run_id)
            else:
                entries = await read_journal(self._link, chore.run_id, chore.seq)
                if len(entries) != chore.length:  # someone else has moved or deleted it
                    return None
                await self._archive.write(chore.run_id, chore.seq, entries)
        except ArchiveError as error:
            problem = (
                f"the archive is failing, so transcripts stay in Redis: {error}. "
                "Check archive_url and its credentials."
            )
        request = {"chore": chore, "url": self._archive.url, "problem": problem}
        await self._link.call_with_retry("end_chore", request)
        return problem
