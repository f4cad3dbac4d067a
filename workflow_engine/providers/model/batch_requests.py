"""`--batch`: puts a call's requests in the vendor's batches, and parks the call until each ends."""

from dataclasses import replace
from typing import Literal

from pydantic_ai import ModelAPIError, ModelResponse, exceptions
from pydantic_ai.models.batch import BatchRequest, BatchResult

from workflow_engine.core.errors import WorkflowError, budget_exceeded, cannot_start
from workflow_engine.core.runs import new_id
from workflow_engine.providers.model.batch_tickets import Reading, Ticket, Tickets
from workflow_engine.providers.model.endpoints import Endpoint
from workflow_engine.providers.model.faults import setback_of
from workflow_engine.providers.model.metering import usage_of
from workflow_engine.providers.model.requests import (
    Request,
    Requests,
    is_refused_for_its_budget,
    limited,
)
from workflow_engine.providers.models import batch_fault
from workflow_engine.providers.protocol import Assignment, Demand
from workflow_engine.store.vendor_batches import BatchRoute, RequestResult

_MAX_REPEATS = 2
_CACHE_LIFETIME_MS = 3_600_000
# Vendors take up to 100,000 requests and 2 GB, but a worker holds a whole batch in memory.
_MAX_REQUESTS = 50_000
_MAX_BYTES = 100_000_000
_FAULTS_OF_THE_ALIAS = (exceptions.ModelAuthenticationError, exceptions.ModelNotFoundError)


class BatchRefusedError(Exception):
    """The vendor has refused the batch that held the call's request."""


class BatchRequests(Requests):
    """The model's rate limits and fallbacks do not apply, since they are about live requests."""

    def __init__(self, endpoint: Endpoint, assignment: Assignment) -> None:
        if endpoint.model.batch_max_requests is None:
            raise cannot_start(batch_fault(endpoint.name))
        super().__init__(replace(endpoint, fallbacks=()), assignment)
        self._assignment = assignment
        self._batches = assignment.recorder.batches
        self._tickets = Tickets(assignment.recorder, endpoint.name)

    async def _prepare(self, request: Request) -> None:
        """Leaves the breakpoints to `_send`, since only a new request needs them."""
        request.demand = replace(request.demand, rate_limit=None, is_batched=True)

    async def _waited_out(self, request: Request, error: ModelAPIError) -> bool:
        return False  # `_send` has sent it again already, if that could help.

    async def _send(self, request: Request) -> ModelResponse:
        while True:
            ticket, found = await self._find_earlier()
            if ticket and ticket.reading and isinstance(found, RequestResult):
                request.granted_tokens = ticket.tokens
                response = self._decode(request, ticket, found)
                usage_of(response, request.demand)  # This sets its cost, which is counted already.
                return response
            sent = request if ticket else await self._with_breakpoints(request)
            demand = replace(request.demand, is_free=lambda _: True)
            async with self._recorder.permit(demand) as tokens:
                ticket = ticket or await self._queue(sent, tokens)
                request.granted_tokens = ticket.tokens
                while found == "pending":
                    await self._recorder.wait_for_batch(ticket.id)
                    found = await self._batches.find(ticket.id)
                if isinstance(found, RequestResult) and (
                    answer := await self._read(request, ticket, found)
                ):
                    return answer

    async def _find_earlier(
        self,
    ) -> tuple[Ticket | None, RequestResult | Literal["pending"] | None]:
        """Returns the ticket that this request already has, if any, and its result so far."""
        while ticket := self._tickets.next():
            if found := await self._batches.find(ticket.id, was_read=bool(ticket.reading)):
                return ticket, found
        return None, "pending"

    async def _with_breakpoints(self, request: Request) -> Request:
        """Only an entry that is kept for an hour is likely to last until the next batch."""
        settings = request.settings.copy()
        retentions = self._endpoint.model.profile.get("supported_cache_retentions", ())
        if "1h" not in retentions or self._tickets.was_slow:
            if settings.get("cache"):
                del settings["cache"]
            return replace(request, settings=settings)
        messages, settings = await self._prefix.mark(
            self._endpoint, request.messages, settings, request.parameters, "1h"
        )
        return replace(request, messages=messages, settings=settings)

    async def _queue(self, request: Request, tokens: int) -> Ticket:
        model, assignment = self._endpoint.model, self._assignment
        encoded = await model.batch_encode(_as_batched(request, new_id(), tokens))
        route = BatchRoute(
            provider=self._batches.provider,
            model=str(assignment.model),
            vendor=assignment.call.provider,
            group=encoded.group,
            max_requests=min(model.batch_max_requests or _MAX_REQUESTS, _MAX_REQUESTS),
            max_bytes=min(model.batch_max_bytes or _MAX_BYTES, _MAX_BYTES),
        )
        # The ticket comes first: one with no request is passed over, at no cost.
        ticket = await self._tickets.issue(encoded.custom_id, tokens, self._prefix.writing)
        size = model.batch_request_size(encoded)
        await self._batches.add(ticket.id, route, encoded.body, size, self._tickets.kept)
        return ticket

    async def _read(
        self, request: Request, ticket: Ticket, result: RequestResult
    ) -> ModelResponse | None:
        """Counts a result, once. Returns None if its request should be sent again."""
        is_slow = result.age_ms > _CACHE_LIFETIME_MS
        try:
            response = self._decode(request, ticket, result)
        except WorkflowError, BatchRefusedError:
            await self._tickets.note_read(ticket, "void", is_slow=is_slow)
            raise
        except ModelAPIError as error:
            reading = self._reading_of(request, result, error)
            await self._tickets.note_read(ticket, reading, is_slow=is_slow)
            if reading == "again":
                self._recorder.note("retry", f"sending again in a new batch ({result.status})")
                return None
            if is_refused_for_its_budget(request, error):
                raise budget_exceeded() from None
            raise
        self._spend(request, response)
        # A resume with a larger budget must not be given the same cut-off response.
        is_void = response.finish_reason == "length" and _is_squeezed(request.demand, ticket)
        await self._tickets.note_read(ticket, "void" if is_void else "kept", is_slow=is_slow)
        if ticket.prefix and not is_slow:
            await self._recorder.caches.release_prefix(ticket.prefix)
        return response

    def _reading_of(self, request: Request, result: RequestResult, error: ModelAPIError) -> Reading:
        setback = setback_of(error, self._endpoint) if result.status == "errored" else None
        if result.status == "expired" or (setback and setback.kind != "quota"):
            return "again" if self._tickets.repeats < _MAX_REPEATS else "void"
        is_about_the_request = result.status == "errored" and not (
            setback
            or isinstance(error, _FAULTS_OF_THE_ALIAS)
            or is_refused_for_its_budget(request, error)
        )
        return "kept" if is_about_the_request else "void"

    def _decode(self, request: Request, ticket: Ticket, result: RequestResult) -> ModelResponse:
        if result.status == "refused":
            cause = str(result.body)
            raise (
                WorkflowError(result.error_code, cause)
                if result.error_code
                else BatchRefusedError(cause)
            )
        return self._endpoint.model.batch_decode(
            BatchResult(custom_id=ticket.id, status=result.status, body=result.body),
            _as_batched(request, ticket.id, ticket.tokens),
        )


def _as_batched(request: Request, request_id: str, tokens: int) -> BatchRequest:
    return BatchRequest(
        custom_id=request_id,
        messages=request.messages,
        model_settings=limited(request, tokens),
        model_request_parameters=request.parameters,
    )


def _is_squeezed(demand: Demand, ticket: Ticket) -> bool:
    return ticket.tokens < (demand.likely_output_tokens or demand.output_tokens)
