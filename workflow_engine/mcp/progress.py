"""A run's events, as one line that changes no faster than a host can show it."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from workflow_engine.api import Run
from workflow_engine.client.progress import Progress
from workflow_engine.core.results import RunSummary

OnProgress = Callable[[str], Awaitable[object]]

_PAUSE_SECONDS = 0.25
_MAX_SILENCE_SECONDS = 10  # seconds; a host may give up on a call that says nothing
_MAX_NOTE_LENGTH = 200


async def follow(run: Run, on_progress: OnProgress) -> None:
    """Reports the run's progress until it has ended."""
    progress = Progress()
    reading = asyncio.create_task(_read(run, progress))
    said, said_at = "", 0.0
    try:
        while True:
            has_ended = reading.done()
            line = _line(await run.status(), progress)
            if line != said or time.monotonic() - said_at > _MAX_SILENCE_SECONDS:
                said, said_at = line, time.monotonic()
                await on_progress(line)
            if has_ended:
                return reading.result()
            await asyncio.wait([reading], timeout=_PAUSE_SECONDS)
    finally:
        reading.cancel()


async def _read(run: Run, progress: Progress) -> None:
    async for event in run.events():
        progress.add(event)


def _line(run: RunSummary, progress: Progress) -> str:
    counts = str(run.counts) + (f", {run.agents_failed:,} failed" if run.agents_failed else "")
    note = run.holdup or (progress.logs[-1].message if progress.logs else "")
    parts = [
        f"run {run.run_id}",
        progress.phase[:_MAX_NOTE_LENGTH],
        counts,
        note[:_MAX_NOTE_LENGTH],
    ]
    line = "; ".join(filter(None, parts))
    # A host may print this as it is, and a script writes part of it.
    return "".join(character if character.isprintable() else " " for character in line)
