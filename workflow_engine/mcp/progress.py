"""A run's events, as one line that changes no faster than a host can show it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from workflow_engine.api import Run
from workflow_engine.core import events

OnProgress = Callable[[str], Awaitable[object]]

_PAUSE_SECONDS = 0.25
_MAX_SILENCE_SECONDS = 10  # seconds; a host may give up on a call that says nothing
_MAX_NOTE_LENGTH = 200


async def follow(run: Run, on_progress: OnProgress) -> None:
    """Returns once the run has ended."""
    tally = _Tally(run)
    reading = asyncio.create_task(tally.read())
    said, said_at = "", 0.0
    try:
        while True:
            has_ended = reading.done()
            if (line := str(tally)) != said or time.monotonic() - said_at > _MAX_SILENCE_SECONDS:
                said, said_at = line, time.monotonic()
                await on_progress(line)
            if has_ended:
                return reading.result()
            await asyncio.wait([reading], timeout=_PAUSE_SECONDS)
    finally:
        reading.cancel()


@dataclass
class _Tally:
    run: Run
    started: int = 0
    ended: int = 0
    failed: int = 0
    phase: str = ""
    note: str = ""

    def __str__(self) -> str:
        counts = f"{self.ended:,} calls ended, {self.started - self.ended:,} running"
        counts += f", {self.failed:,} failed" if self.failed else ""
        line = "; ".join(filter(None, [f"run {self.run.id}", self.phase, counts, self.note]))
        # A host may print this as it is, and a script writes part of it.
        return "".join(character if character.isprintable() else " " for character in line)

    async def read(self) -> None:
        async for event in self.run.events():
            match event:
                case events.PhaseChange():
                    self.phase = event.title[:_MAX_NOTE_LENGTH]
                case events.Log():
                    self.note = event.message[:_MAX_NOTE_LENGTH]
                case events.AgentStart():
                    self.started += 1
                case events.AgentEnd():
                    self.ended += 1
                    self.failed += event.outcome == "failed"
