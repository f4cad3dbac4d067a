"""What one attempt spends and says, and what its run's budget lets it spend."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from workflow_engine.core.errors import budget_exceeded, cannot_start
from workflow_engine.core.runs import Terms
from workflow_engine.core.usage import Usage
from workflow_engine.core.values import well_formed
from workflow_engine.providers.prices import prices_of
from workflow_engine.providers.protocol import Demand
from workflow_engine.store.jobs import Jobs
from workflow_engine.store.records import Claim, Gate, RequestCost, Reservation, Step

_REPORT_AFTER_SECONDS = 0.1
_MAX_PAUSE_SECONDS = 60
_LONGEST_STEP = 20_000
_LONGEST_TRANSCRIPT = 1_000_000


class AttemptRecorder:
    def __init__(self, jobs: Jobs, claim: Claim, terms: Terms, gate: Gate | None) -> None:
        self.model: str | None = None
        self.usage: Usage | None = None
        self.transcript: list[Step] = []
        self.deadline: asyncio.Timeout | None = None
        self._jobs = jobs
        self._terms = terms
        self._gate = gate
        self._is_capped = bool(terms.budget or terms.max_cost)
        self._claim = claim
        self._room = _LONGEST_TRANSCRIPT
        self._reporter: asyncio.Task[None] | None = None

    def spend(self, model: str | None, usage: Usage) -> None:
        self.model = model or self.model
        self.usage = self.usage + usage.bounded() if self.usage else usage.bounded()
        if self._reporter is None or self._reporter.done():
            self._reporter = asyncio.create_task(self._report())

    async def check_budget(self) -> None:
        """All that holds back a provider whose requests cannot be metered."""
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
            if self._gate:
                await self._jobs.pace(self._gate)
        # A request that is cancelled keeps its reservation, which is then charged in full.
        try:
            yield tokens
        except Exception as error:
            await self._end_request("known" if demand.is_free(error) else "unknown")
            raise
        await self._end_request("known")

    async def slow_down(self, seconds: float) -> None:
        if self._gate:
            await self._jobs.pause(self._gate, min(seconds, _MAX_PAUSE_SECONDS))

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

    async def _end_request(self, cost: RequestCost) -> None:
        if self._is_capped:
            await self._jobs.report(self._claim, self.usage, cost)

    def _reservation(self, demand: Demand) -> Reservation:
        if not self._terms.max_cost:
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
        """Time spent waiting behind other calls does not count against this one's deadline."""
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
