"""A run's events, as one line that changes no faster than a host can show it."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from workflow_engine.api import Run
from workflow_engine.client.progress import Progress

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
            if (
                line := _line(run, progress)
            ) != said or time.monotonic() - said_at > _MAX_SILENCE_SECONDS:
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


def _line(run: Run, progress: Progress) -> str:
    running = len(progress.running)
    counts = f"{len(progress.calls) - running:,} calls ended, {running:,} running"
    counts += f", {failed:,} failed" if (failed := progress.count("failed")) else ""
    phase, note = progress.phase[:_MAX_NOTE_LENGTH], progress.last_log[:_MAX_NOTE_LENGTH]
    line = "; ".join(filter(None, [f"run {run.id}", phase, counts, note]))
    # A host may print this as it is, and a script writes part of it.
    return "".join(character if character.isprintable() else " " for character in line)
