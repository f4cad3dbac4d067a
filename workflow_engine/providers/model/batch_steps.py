"""One step of a vendor's batch: its submission, a check, or the collection of its results.

pydantic-ai's models speak the three batch APIs. Its `BatchModelRequests` is not used, because that
gathers requests within one process, and ours come from the whole fleet.
"""

import json
import logging
from contextlib import suppress
from dataclasses import replace

from pydantic import TypeAdapter
from pydantic_ai import ModelAPIError, ModelHTTPError, UserError
from pydantic_ai.models.batch import Batch, BatchResult, EncodedBatchRequest

from workflow_engine.core.errors import WorkflowError, provider_broken
from workflow_engine.core.values import well_formed
from workflow_engine.providers.model.endpoints import Endpoint, Endpoints
from workflow_engine.providers.model.faults import cause_of_failure, setback_of
from workflow_engine.store.vendor_batches import HeldBatch, RequestResult

logger = logging.getLogger(__name__)

_HANDLE = TypeAdapter(Batch)
_MIN_PAUSE, _FIRST_BACKOFF, _MAX_PAUSE = 0.1, 0.5, 60.0
_PAUSE_BY_AGE = 0.2
_MAX_FAILING_MS = 3_600_000
_BUSY_MEANS_FULL_MS = 600_000
_MAX_LOST = 3  # Each submission whose reply is lost may be paid for.
_MAX_MISSES = 8  # Until then, another worker may have the key that this one lacks.
_QUEUE_IS_FULL = "token_limit_exceeded"
_EXPIRED = RequestResult(status="expired")


async def advance(batch: HeldBatch, endpoints: Endpoints) -> None:
    due = batch.due
    if due.is_unwanted and not due.handle:
        await _end_all(batch, None)
        return
    try:
        step = _Step(batch, await endpoints.get(due.route.model, due.route.vendor))
        await (step.check(_HANDLE.validate_json(due.handle)) if due.handle else step.submit())
    except (WorkflowError, UserError) as error:  # This worker's settings are not the batch's.
        if due.handle or due.failures < _MAX_MISSES:
            await _retry(batch, f"a worker cannot reach its batch: {error}")
        else:
            await _end_all(batch, _EXPIRED)


class _Step:
    def __init__(self, batch: HeldBatch, endpoint: Endpoint) -> None:
        self._batch = batch
        self._endpoint = endpoint
        self._model = endpoint.model

    async def submit(self) -> None:
        batch, name = self._batch, self._endpoint.name
        if batch.due.may_be_sent:
            logger.warning("a lost worker may have sent this batch to %s; sending it again", name)
        requests = [
            EncodedBatchRequest(custom_id=request_id, group=batch.due.route.group, body=body)
            for request_id, body in (await batch.bodies()).items()
        ]
        if not requests:
            return
        try:
            handle = await self._model.batch_create(requests)
        except ModelAPIError as error:
            await self._on_refusal(error)
            return
        if await batch.note_sent(_HANDLE.dump_json(handle).decode()):
            await self._wait_for(handle)
        else:  # This worker was taken for dead, and another sends the same requests.
            with suppress(ModelAPIError):
                await self._model.batch_cancel(handle)

    async def check(self, handle: Batch) -> None:
        due = self._batch.due
        try:
            handle = await self._model.batch_status(handle)
            if handle.status == "ended":
                await self._collect(handle)
                return
            if due.is_unwanted and handle.status == "in_progress":
                await self._batch.note_cancelled()  # First, in case this worker dies in between.
                await self._model.batch_cancel(handle)
        except ModelAPIError as error:
            if _has_status(error, 404) and due.failures >= _MAX_MISSES:
                await _end_all(self._batch, _EXPIRED)
                return
            cause = self._refusal(error).body
            await _retry(self._batch, f"batch {handle.id} cannot be checked: {cause}")
            return
        await self._wait_for(handle)

    async def _wait_for(self, handle: Batch) -> None:
        count = handle.request_count
        holdup = (
            f"its calls are waiting for batch {handle.id} of {self._endpoint.name}, "
            f"with {count:,} request{'s' * (count != 1)}"
        )
        await self._batch.wait(holdup, _pause(self._batch.due.age_ms / 1000 * _PAUSE_BY_AGE))

    async def _on_refusal(self, error: ModelAPIError) -> None:
        due, name = self._batch.due, self._endpoint.name
        setback = setback_of(error, self._endpoint)
        # Gemini answers a batch that does not fit in the account's queue as it does any other 429.
        is_full = setback and setback.kind == "busy" and due.failing_ms >= _BUSY_MEANS_FULL_MS
        if (is_full or _has_status(error, 413)) and await self._make_room():
            return
        is_wrong_address = not due.was_reached and due.failures >= self._endpoint.alias.max_retries
        if (
            setback is None
            or setback.kind == "quota"
            or (setback.kind == "unreachable" and is_wrong_address)
            or (setback.is_lost and due.failures + 1 >= _MAX_LOST)
        ):
            await _end_all(self._batch, self._refusal(error))
            return
        holdup = f"{name} has not taken its batch ({setback.cause})"
        if due.failing_ms >= _MAX_FAILING_MS:
            fatal = provider_broken(f"for an hour, {holdup}; resume later")
            await _end_all(self._batch, _stopping(fatal))
            return
        if setback.is_lost:
            logger.warning("%s may have taken a batch without a reply; sending it again", name)
        await _retry(self._batch, holdup, setback.retry_after)

    async def _make_room(self) -> bool:
        return await self._batch.make_room(f"{self._endpoint.name} has no room for its batch yet")

    def _refusal(self, error: ModelAPIError) -> RequestResult:
        try:
            cause = cause_of_failure(error, self._endpoint)
        except WorkflowError as fatal:
            return _stopping(fatal)
        return RequestResult(status="refused", body=well_formed(cause))

    async def _collect(self, handle: Batch) -> None:
        batch, unlisted = self._batch, _unlisted_result(handle)
        try:
            results = await self._model.batch_results(handle)
        except ModelHTTPError as error:
            # Gemini reports a job that ended with no results as an error. Only the class says so.
            if type(error).__name__ != "BatchJobError":
                raise
            results = []
            if unlisted is _EXPIRED and not setback_of(error, self._endpoint):
                unlisted = self._refusal(error)
        errors = (handle.provider_details or {}).get("errors", [])
        if any(error.get("code") == _QUEUE_IS_FULL for error in errors) and await self._make_room():
            return
        found = {
            result.custom_id: RequestResult(
                status=result.status, body=result.body, age_ms=batch.due.age_ms
            )
            for result in _sparing_the_blameless(results)
        }
        await batch.deliver(
            {
                request_id: self._unless_withdrawn(found.get(request_id, unlisted))
                for request_id in await batch.request_ids()
            }
        )

    def _unless_withdrawn(self, result: RequestResult) -> RequestResult | None:
        """Returns None for a request that was cancelled with its run, for a resume to make anew."""
        return None if result.status == "canceled" and self._batch.due.is_cancelled else result


def _unlisted_result(handle: Batch) -> RequestResult:
    """Returns the result of the requests that an ended batch says nothing of."""
    was_cancelled = (handle.provider_details or {}).get("state") == "JOB_STATE_CANCELLED"
    return RequestResult(status="canceled") if was_cancelled else _EXPIRED


def _sparing_the_blameless(results: list[BatchResult]) -> list[BatchResult]:
    """OpenAI runs none of a file that has a bad line. The other lines count as expired.

    The results of such a batch come in the order of its lines.
    """

    def is_blameless(line: int, result: BatchResult) -> bool:
        match json.loads(result.body) if result.status == "errored" and result.body else None:
            case {"body": {"errors": [{"line": int(blamed)}, *_]}}:
                return blamed != line
        return False

    return [
        replace(result, status="expired", body=None) if is_blameless(line, result) else result
        for line, result in enumerate(results, 1)
    ]


def _has_status(error: ModelAPIError, status: int) -> bool:
    return isinstance(error, ModelHTTPError) and error.status_code == status


def _stopping(error: WorkflowError) -> RequestResult:
    return RequestResult(status="refused", body=well_formed(error.message), error_code=error.code)


def _pause(seconds: float) -> float:
    return min(max(seconds, _MIN_PAUSE), _MAX_PAUSE)


async def _retry(batch: HeldBatch, holdup: str, seconds: float | None = None) -> None:
    backoff = _FIRST_BACKOFF * 2.0 ** min(batch.due.failures, 16)
    await batch.wait(well_formed(holdup), _pause(seconds or backoff), has_failed=True)


async def _end_all(batch: HeldBatch, result: RequestResult | None) -> None:
    await batch.deliver(dict.fromkeys(await batch.request_ids(), result))
