"""What one attempt spends and says, and what its run's budget lets it spend."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from workflow_engine.core.errors import budget_exceeded, cannot_start
from workflow_engine.core.results import Usage
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.values import well_formed
from workflow_engine.providers.prices import prices_of
from workflow_engine.providers.protocol import Demand
from workflow_engine.store.jobs import JobStore
from workflow_engine.store.records import Claim, RateLimit, RequestCost, Reservation, TranscriptStep

_REPORT_AFTER_SECONDS = 0.1
_MAX_PAUSE_SECONDS = 60
_MAX_STEP_LENGTH = 20_000
_MAX_TRANSCRIPT_LENGTH = 1_000_000


class AttemptRecorder:
    def __init__(
        self, jobs: JobStore, claim: Claim, config: RunConfig, rate_limit: RateLimit | None
    ) -> None:
        self.model: str | None = None
        self.usage: Usage | None = None
        self.transcript: list[TranscriptStep] = []
        self.deadline: asyncio.Timeout | None = None
        self._jobs = jobs
        self._config = config
        self._rate_limit = rate_limit
        self._is_capped = bool(config.budget or config.max_cost)
        self._claim = claim
        self._room = _MAX_TRANSCRIPT_LENGTH
        self._reporter: asyncio.Task[None] | None = None

    def spend(self, model: str | None, usage: Usage) -> None:
        self.model = model or self.model
        self.usage = self.usage + usage.bounded() if self.usage else usage.bounded()
        if self._reporter is None or self._reporter.done():
            self._reporter = asyncio.create_task(self._report())

    async def check_budget(self) -> None:
        """Refuses the call if the budget is spent.

        This is the only check on unmetered providers.
        """
        check = Reservation(tokens=1, input_cost=0, token_cost=0, is_only_check=True)
        if self._is_capped and not await self._jobs.reserve(self._claim, check):
            raise budget_exceeded()

    @asynccontextmanager
    async def permit(self, demand: Demand) -> AsyncIterator[int]:
        tokens = demand.output_tokens
        with self._clock_stopped():
            if self._is_capped:
                tokens = await self._jobs.reserve(self._claim, self._reservation(demand))
            if not tokens:
                raise budget_exceeded()
            if self._rate_limit:
                await self._jobs.throttle(self._rate_limit)
        # A request that is cancelled keeps its reservation, which is then charged in full.
        try:
            yield tokens
        except Exception as error:
            await self._end_request("known" if demand.is_free(error) else "unknown")
            raise
        await self._end_request("known")

    async def slow_down(self, seconds: float) -> None:
        if self._rate_limit:
            await self._jobs.pause(self._rate_limit, min(seconds, _MAX_PAUSE_SECONDS))

    def note(self, role: str, text: str) -> None:
        if self._room <= 0:
            return
        if len(text) > _MAX_STEP_LENGTH:
            text = f"{text[:_MAX_STEP_LENGTH]}… ({len(text) - _MAX_STEP_LENGTH:,} more characters)"
        self.transcript.append(TranscriptStep(role=role, text=well_formed(text)))
        self._room -= len(role) + len(text)
        if self._room <= 0:
            self.transcript.append(TranscriptStep(role="engine", text="Later steps were not kept."))

    def close(self) -> None:
        if self._reporter:
            self._reporter.cancel()

    async def _end_request(self, cost: RequestCost) -> None:
        if self._is_capped:
            await self._jobs.report(self._claim, self.usage, cost)

    def _reservation(self, demand: Demand) -> Reservation:
        if not self._config.max_cost:
            return Reservation(tokens=demand.output_tokens, input_cost=0, token_cost=0)
        prices = prices_of(demand.model)
        if prices is None:
            raise cannot_start(
                f"--max-cost needs the prices of {demand.model.id}; give it an alias with them"
            )
        return Reservation(
            tokens=demand.output_tokens,
            input_cost=prices.cost(demand.input_tokens(), 0),
            token_cost=prices.cost(0, 1),
        )

    @contextmanager
    def _clock_stopped(self) -> Iterator[None]:
        """Stops the call's deadline while it waits behind other calls."""
        deadline, clock = self.deadline, asyncio.get_running_loop().time
        if deadline is None or deadline.expired() or (due := deadline.when()) is None:
            yield
            return
        left = due - clock()
        deadline.reschedule(None)
        try:
            yield
        finally:
            deadline.reschedule(clock() + left)

    async def _report(self) -> None:
        # Most calls end with their first answer, and then their ending carries the usage.
        reported = None
        while reported is not self.usage:
            await asyncio.sleep(_REPORT_AFTER_SECONDS)
            if reported := self.usage:
                await self._jobs.report(self._claim, reported)
