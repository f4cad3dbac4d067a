"""Workers on one queue may differ. Each passes on the jobs that only another can serve."""

import asyncio
from dataclasses import dataclass
from functools import lru_cache

from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.offers import Offer
from workflow_engine.core.queues import DEFAULT_POOL, Role, queue_name
from workflow_engine.core.runs import Terms
from workflow_engine.policy.eligibility import refusal
from workflow_engine.store.records import Claim, Outcome
from workflow_engine.store.store import Store

_PASS_ON_SECONDS = 0.05  # so that a job does not spin while the worker that it needs is busy


@dataclass(frozen=True)
class Verdict:
    terms: Terms
    refusal: WorkflowError | None
    """Why this worker may not serve the run's calls."""


class Screen:
    def __init__(self, store: Store, offer: Offer) -> None:
        self._store = store
        self._offer = offer
        self._verdict_on = lru_cache(1024)(lambda run_id: asyncio.create_task(self._judge(run_id)))

    async def let_in(self, run_id: str, seq: int) -> Verdict | None:
        """None if the call is not for this worker. One that nobody can serve is, and fails."""
        judging = self._verdict_on(run_id)
        try:
            verdict = judging.result() if judging.done() else await asyncio.shield(judging)
        except WorkflowError:  # the run has been pruned
            return None
        if verdict.refusal and await self._another_can(verdict.terms, "agents"):
            await asyncio.sleep(_PASS_ON_SECONDS)
            await self._store.jobs.pass_on(run_id, seq)
            return None
        return verdict

    async def turn_down(self, claim: Claim, terms: Terms, error: WorkflowError) -> None:
        """Gives up a run that this worker has claimed and may not serve."""
        if await self._another_can(terms, "runs"):
            await asyncio.sleep(_PASS_ON_SECONDS)
            await self._store.jobs.release(claim, error.message, is_loss=False)
        else:
            outcome = Outcome(
                stop_reason="error", error=error.message, error_code=error.code, is_orphaned=True
            )
            await self._store.runs.stop(claim.run_id, outcome)

    async def _judge(self, run_id: str) -> Verdict:
        terms = await self._store.runs.terms(run_id)
        return Verdict(terms, refusal(terms, self._offer.abilities, "agents"))

    async def _another_can(self, terms: Terms, role: Role) -> bool:
        queue = queue_name(role, self._offer.pool if role == "agents" else DEFAULT_POOL)
        offers = await self._store.fleet.offers()
        return any(
            queue in offer.slots and not refusal(terms, offer.abilities, role) for offer in offers
        )
