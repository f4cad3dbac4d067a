"""One attempt at one call: from its claim to its fenced finish."""

import asyncio
import logging
from contextlib import closing
from functools import lru_cache

from workflow_engine.core.calls import Call
from workflow_engine.core.errors import WorkflowError, provider_broken
from workflow_engine.core.runs import Terms
from workflow_engine.core.schemas import mismatch
from workflow_engine.core.settings import Settings
from workflow_engine.core.values import encode_value, well_formed
from workflow_engine.providers.protocol import Answer, Assignment, Failure
from workflow_engine.providers.registry import Providers
from workflow_engine.runtime.claims import Hold, RevokedError
from workflow_engine.runtime.recorder import AttemptRecorder
from workflow_engine.store.records import Claim, Ending
from workflow_engine.store.store import Store

logger = logging.getLogger(__name__)

_LONGEST_CAUSE = 4000


class Attempts:
    def __init__(self, settings: Settings, store: Store, providers: Providers) -> None:
        self._settings = settings
        self._store = store
        self._providers = providers
        self._terms = lru_cache(1024)(lambda run: asyncio.create_task(store.runs.terms(run)))

    async def make(self, hold: Hold, call: Call) -> Ending:
        with closing(AttemptRecorder(self._store.jobs, hold.claim)) as recorder:
            async with hold.until_revoked():
                terms = await asyncio.shield(self._terms(hold.claim.run_id))
                ending = await self._ending(hold.claim, call, terms, recorder)
        ending.model = recorder.model
        if await self._store.jobs.finish(hold.claim, ending, recorder.usage, recorder.transcript):
            return ending
        raise RevokedError

    async def _ending(
        self, claim: Claim, call: Call, terms: Terms, recorder: AttemptRecorder
    ) -> Ending:
        timeout_ms = min(filter(None, [call.timeout_ms, terms.limits.agent_timeout_ms]))
        deadline = asyncio.timeout(timeout_ms / 1000)
        try:
            async with deadline:
                reply = await self._ask(claim, call, terms, recorder)
        except WorkflowError as error:
            return _fatal(error)
        except Exception as error:
            if deadline.expired():
                setting = "timeoutMs" if timeout_ms == call.timeout_ms else "agent_timeout_ms"
                return _failed(Failure(f"timed out after {timeout_ms:,} ms ({setting})"), terms)
            logger.exception("run %s, call %d: its provider raised", claim.run_id, claim.seq)
            return _fatal(provider_broken(f"its provider raised {error!r}"))
        return _failed(reply, terms) if isinstance(reply, Failure) else _checked(reply, call, terms)

    async def _ask(
        self, claim: Claim, call: Call, terms: Terms, recorder: AttemptRecorder
    ) -> Answer | Failure:
        provider = await self._providers.get(terms.provider or self._settings.provider)
        assignment = Assignment(
            call=call,
            run_id=claim.run_id,
            child_id=f"{claim.run_id}-{claim.seq}",
            recorder=recorder,
            parent=terms.parent,
            model=call.model or terms.model or self._settings.model,
            max_answer_bytes=terms.limits.max_value_bytes,
        )
        return await provider.answer(assignment)


def _checked(answer: Answer, call: Call, terms: Terms) -> Ending:
    """Every answer is validated here, whatever its provider did."""
    try:
        value = encode_value(answer.value, "the answer", terms.limits)
    except WorkflowError as error:
        return _failed(Failure(error.message), terms)
    if call.schema is None:
        fault = None if isinstance(answer.value, str) else "the answer is not text"
    else:
        fault = mismatch(call.schema, answer.value)
        fault = fault and f"the answer does not fit the schema: {fault}"
    if fault:
        return _failed(Failure(fault, raw=value), terms)
    return Ending(outcome="completed", value=value)


def _failed(failure: Failure, terms: Terms) -> Ending:
    raw = failure.raw and well_formed(failure.raw[: terms.limits.max_value_bytes])
    return Ending(outcome="failed", error=well_formed(failure.cause[:_LONGEST_CAUSE]), raw=raw)


def _fatal(error: WorkflowError) -> Ending:
    cause = well_formed(error.message[:_LONGEST_CAUSE])
    return Ending(outcome="failed", error=cause, error_code=error.code)
