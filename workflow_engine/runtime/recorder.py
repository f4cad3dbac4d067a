"""What one attempt spends and says."""

import asyncio

from workflow_engine.core.usage import Usage
from workflow_engine.core.values import well_formed
from workflow_engine.store.jobs import Jobs
from workflow_engine.store.records import Claim, Step

_REPORT_AFTER_SECONDS = 0.1
_LONGEST_STEP = 20_000
_LONGEST_TRANSCRIPT = 1_000_000


class AttemptRecorder:
    def __init__(self, jobs: Jobs, claim: Claim) -> None:
        self.model: str | None = None
        self.usage: Usage | None = None
        self.transcript: list[Step] = []
        self._jobs = jobs
        self._claim = claim
        self._room = _LONGEST_TRANSCRIPT
        self._reporter: asyncio.Task[None] | None = None

    def spend(self, model: str | None, usage: Usage) -> None:
        self.model = model or self.model
        self.usage = self.usage + usage if self.usage else usage
        if self._reporter is None or self._reporter.done():
            self._reporter = asyncio.create_task(self._report())

    def note(self, role: str, text: str) -> None:
        if self._room <= 0:
            return
        if len(text) > _LONGEST_STEP:
            text = f"{text[:_LONGEST_STEP]}… ({len(text) - _LONGEST_STEP:,} more characters)"
        self.transcript.append(Step(role=role, text=well_formed(text)))
        self._room -= len(role) + len(text)
        if self._room <= 0:
            self.transcript.append(Step(role="engine", text="Later steps were not kept."))

    def close(self) -> None:
        if self._reporter:
            self._reporter.cancel()

    async def _report(self) -> None:
        # Most calls end with their first answer, and then their ending carries the usage.
        reported = None
        while reported is not self.usage:
            await asyncio.sleep(_REPORT_AFTER_SECONDS)
            if reported := self.usage:
                await self._jobs.report(self._claim, reported)
