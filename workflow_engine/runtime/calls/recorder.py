"""What one attempt spends and saves, and when it must wait or give up its worker."""

import asyncio
import math
import random
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from typing import Any, Literal

import msgspec

from workflow_engine.core.errors import WorkflowError, budget_exceeded, cannot_start
from workflow_engine.core.results import Usage
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.values import well_formed
from workflow_engine.providers.prices import prices_of
from workflow_engine.providers.protocol import Demand, ModelDownError
from workflow_engine.runtime.calls.context import WorkerContext
from workflow_engine.runtime.calls.journal import Journal
from workflow_engine.runtime.calls.model_gate import MAX_SECONDS_IN_SLOT, pass_gate
from workflow_engine.store.caches import CacheStore
from workflow_engine.store.jobs import ClaimedCall, FencedError, ParkedError
from workflow_engine.store.ledger import RewoundError
from workflow_engine.store.rate_limits import Hold, RateLimitStore, Setback, Standing
from workflow_engine.store.records import Claim, Parking, RateLimit, RequestCost, Reservation
from workflow_engine.store.vendor_batches import BatchedRequests

_REPORT_AFTER_SECONDS = 0.1
_BUDGET_POLL_SECONDS = 0.1
_BATCH_POLL_SECONDS = 1
_REQUESTS_IN_A_CAP = 32  # A request reserves no more than this share, if it says that it can.
_HANDOVER = Parking(holdup="its worker is shutting down", wait_ms=0)
_YIELD = Parking(holdup="its run was paused", wait_ms=0)


class AttemptRecorder:
    def __init__(
        self,
        context: WorkerContext,
        claim: Claim,
        claimed: ClaimedCall,
        config: RunConfig,
        rate_limit: RateLimit | None,
    ) -> None:
        self.model: str | None = None
        self.usage: Usage | None = None
        self.journal = Journal(claimed.journal, claimed.head)
        self.saves_turns = (
            claimed.call.kind != "shell" and context.capabilities.features_for(config).saves_turns
        )
        self.caches = CacheStore(context.jobs, claim, is_batched=config.batch)
        provider = context.capabilities.provider_for(config)
        self.batches = BatchedRequests(context.jobs, claim, provider)
        self._jobs = context.jobs
        self._rate_limits = RateLimitStore(context.jobs)
        self._is_stopping = context.is_stopping
        self._must_yield = False
        self._claim = claim
        self._call = claimed.call
        self._config = config
        self._rate_limit = rate_limit
        self._is_capped = bool(config.budget or config.max_cost)
        self._saved_usage: Usage | None = None
        self._elapsed_ms = claimed.elapsed_ms
        self._timeout_ms = 0
        self._seconds_left = 0.0
        self._deadline: asyncio.Timeout | None = None
        self._reporter: asyncio.Task[None] | None = None

    @property
    def saved(self) -> Sequence[Any]:
        return self.journal.saved

    def start_deadline(self, timeout_ms: int) -> asyncio.Timeout:
        """Returns the deadline for one answer, less the time used before the call was parked."""
        self._deadline = asyncio.timeout((timeout_ms - self._elapsed_ms) / 1000)
        self._timeout_ms, self._elapsed_ms = timeout_ms, 0
        return self._deadline

    def spend(self, model: str | None, usage: Usage) -> None:
        self.model = model or self.model
        self.usage = self.usage + usage.bounded() if self.usage else usage.bounded()
        self._report_soon()

    def note(self, role: str, text: str) -> None:
        self.journal.add_step(role, text)
        self._report_soon()

    async def save(
        self, turn: Any, *, paths: Sequence[str] = (), acted: bool = False, is_answer: bool = False
    ) -> None:
        if is_answer and not (self.journal.has_acted or self._call.verify):
            return  # The call's end follows at once, and holds the answer.
        with self.untimed():
            await self.journal.add_turn(turn, paths, acted, is_answer)
            await self._report()
        self._saved_usage = self.usage

    async def check_budget(self) -> None:
        """Refuses the call if the budget is spent. Unmetered providers have no other check."""
        if self._is_capped and not self.saves_turns:
            await self._reserve(
                Reservation(tokens=1, input_cost=0, token_cost=0, is_only_check=True)
            )

    @asynccontextmanager
    async def permit(self, demand: Demand) -> AsyncIterator[int]:
        if self._is_stopping.is_set():
            self._park_if_possible(_HANDOVER)
        if self._must_yield:
            self._park_if_possible(_YIELD)
        tokens = await self._wait_to_send(demand)
        # A request that is cancelled keeps its reservation, which is then charged in full.
        try:
            yield tokens
        except ParkedError:
            raise
        except Exception as error:
            await self._close_request(demand, is_answered=False)
            await self._end_request("known" if demand.is_free(error) else "unknown")
            raise
        await asyncio.gather(
            self._close_request(demand, is_answered=True), self._end_request("known")
        )

    async def park(self, reason: str, seconds: float, *, is_timed: bool = False) -> None:
        counts = self._counts(is_timed)
        wait_ms = math.ceil(seconds * 1000)
        if counts:
            wait_ms = min(wait_ms, max(self._timeout_ms - self._used_ms(), 0))
        self._park_if_possible(
            Parking(holdup=well_formed(reason), wait_ms=wait_ms, elapsed_ms=wait_ms * counts)
        )
        await self._sleep(seconds, is_timed)

    async def share_prefix(self, digest: str) -> Literal["lead", "cached", "late"]:
        with self.untimed():
            state = await self.caches.share_prefix(digest)
        if not isinstance(state, int):
            return state
        if state:
            holdup = "its calls are waiting for their shared prefix to be cached"
            self._park_if_possible(Parking(holdup=holdup, wait_ms=state, prefix=digest))
        return "late"

    async def wait_for_batch(self, request_id: str) -> None:
        holdup = "its calls are waiting for their batch"
        self._park_if_possible(Parking(holdup=holdup, batch_request=request_id))
        await self._sleep(_BATCH_POLL_SECONDS, is_timed=False)

    async def slow_down(self, seconds: float) -> None:
        if self._rate_limit:
            busy = Setback(kind="busy", retry_after=seconds)
            await self._rate_limits.report_setback(self._claim, self._rate_limit, busy)

    async def report_setback(self, setback: Setback, demand: Demand) -> Standing:
        if not (limit := demand.rate_limit or self._rate_limit):
            raise cannot_start("a provider that reports setbacks must declare `calls_model`")
        with self.untimed():
            return await self._rate_limits.report_setback(self._claim, limit, setback)

    @contextmanager
    def untimed(self) -> Iterator[None]:
        deadline, clock = self._deadline, asyncio.get_running_loop().time
        if deadline is None or deadline.expired() or (due := deadline.when()) is None:
            yield
            return
        self._seconds_left = due - clock()
        deadline.reschedule(None)
        try:
            yield
        finally:
            deadline.reschedule(clock() + self._seconds_left)

    def close(self) -> None:
        if self._reporter:
            self._reporter.cancel()

    def _counts(self, is_timed: bool) -> bool:
        return is_timed and self._call.timeout_ms is not None

    async def _sleep(self, seconds: float, is_timed: bool) -> None:
        with nullcontext() if self._counts(is_timed) else self.untimed():
            await asyncio.sleep(seconds)

    async def _wait_to_send(self, demand: Demand) -> int:
        """Returns the output tokens granted, once both the budget and the model have room."""
        while True:
            tokens = demand.output_tokens
            if self._is_capped:
                with self.untimed():
                    tokens = await self._reserve(self._reservation(demand))
            if not (hold := await self._open_request(demand)):
                return tokens
            # Jitter keeps a whole fan-out from coming back at one instant.
            seconds = max(hold.wait_ms / 1000, MAX_SECONDS_IN_SLOT) + random.random()
            await self.park(hold.holdup, seconds, is_timed=hold.kind == "down")

    async def _open_request(self, demand: Demand) -> Hold | None:
        """Returns what to wait for, if anything. No reservation is held during that wait."""
        limit = demand.rate_limit or self._rate_limit
        if limit is None or demand.is_probe:
            return None
        try:
            hold = await pass_gate(self._rate_limits, self._claim, limit, self._sleep)
        except ModelDownError, WorkflowError:
            await self._end_request("known")
            raise
        if hold:
            await self._end_request("known")
        return hold

    async def _close_request(self, demand: Demand, *, is_answered: bool) -> None:
        if limit := demand.rate_limit or self._rate_limit:
            await self._rate_limits.close_request(
                self._claim, limit, is_answered=is_answered, is_probe=demand.is_probe
            )

    def _used_ms(self) -> int:
        due = self._deadline.when() if self._deadline else None
        left = self._seconds_left if due is None else due - asyncio.get_running_loop().time()
        return max(round(self._timeout_ms - left * 1000), 0)

    def _park_if_possible(self, parking: Parking) -> None:
        """Parks the call, unless that would throw away something that has been paid for."""
        if self.saves_turns and self.journal.is_whole and self.usage is self._saved_usage:
            elapsed_ms = parking.elapsed_ms + self._used_ms()
            raise ParkedError(msgspec.structs.replace(parking, elapsed_ms=elapsed_ms))

    async def _reserve(self, wanted: Reservation) -> int:
        while (granted := await self._jobs.reserve(self._claim, wanted)) is None:
            self._park_if_possible(
                Parking(holdup="its calls are waiting for room in its budget", wants=wanted)
            )
            await asyncio.sleep(_BUDGET_POLL_SECONDS)
        tokens, charged = granted
        if not tokens:
            raise budget_exceeded(_shortfall(self._config, charged, wanted))
        return tokens

    def _reservation(self, demand: Demand) -> Reservation:
        budget, max_cost = self._config.budget, self._config.max_cost
        input_cost = token_cost = 0.0
        if max_cost:
            input_tokens = demand.input_tokens()
            if (prices := prices_of(demand.model, input_tokens)) is None:
                raise cannot_start(
                    f"--max-cost needs the prices of {demand.model.id}; give it an alias with them"
                )
            prices = prices.in_a_batch() if demand.is_batched else prices
            input_cost, token_cost = prices.cost(input_tokens, 0), prices.cost(0, 1)
        cap = min(
            budget or math.inf, max_cost / token_cost if max_cost and token_cost else math.inf
        )
        fewest = demand.likely_output_tokens or demand.output_tokens
        # What does not fit beside the others waits for a whole batch, so those take the least.
        share = 0 if demand.is_batched else cap / _REQUESTS_IN_A_CAP
        tokens = min(max(share, fewest), demand.output_tokens)
        return Reservation(tokens=int(tokens), input_cost=input_cost, token_cost=token_cost)

    async def _end_request(self, cost: RequestCost) -> None:
        if self._is_capped:
            await self._report(cost)

    async def _report(self, cost: RequestCost | None = None) -> None:
        piece = self.journal.unsent()
        self._must_yield = await self._jobs.report(self._claim, self.usage, cost, piece)
        self.journal.mark_sent(piece)

    def _report_soon(self) -> None:
        if self._reporter is None:
            self._reporter = asyncio.create_task(self._report_later())

    async def _report_later(self) -> None:
        # Most calls end with their first answer, and then their end carries all of this.
        await asyncio.sleep(_REPORT_AFTER_SECONDS)
        self._reporter = None
        with suppress(FencedError, RewoundError):  # the attempt's next write finds that out too
            await self._report()


def _shortfall(config: RunConfig, charged: Usage, wanted: Reservation) -> str:
    if config.max_cost and (config.budget or math.inf) > charged.output_tokens:
        left = max(config.max_cost - (charged.cost_usd or 0), 0)
        needed = f", and the next request needs over ${wanted.input_cost:,.4f}" * bool(
            wanted.input_cost
        )
        return f"${left:,.4f} of ${config.max_cost:,.4f} is left{needed}"
    return f"{charged.output_tokens:,} of {config.budget:,} output tokens are used"
