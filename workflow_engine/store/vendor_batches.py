"""The requests that `--batch` has gathered, their batches and their results."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import msgspec

from workflow_engine.core.errors import ErrorCode
from workflow_engine.core.runs import new_id
from workflow_engine.store import codec
from workflow_engine.store.codec import Record, as_binary
from workflow_engine.store.jobs import JobStore
from workflow_engine.store.link import Link
from workflow_engine.store.records import Claim

_RESULTS_IN_A_WRITE = 100


class BatchRoute(Record, kw_only=True):
    """What the requests of one batch share. It holds no endpoint or key."""

    provider: str
    model: str
    vendor: str | None = None
    group: str
    max_requests: int
    max_bytes: int


class RequestResult(Record, kw_only=True):
    status: Literal["succeeded", "errored", "expired", "canceled", "refused"]
    """`refused` stands for the whole batch, and the others are the vendor's word on the request."""
    body: str | None = None
    """The vendor's JSON, or the cause of a refusal."""
    error_code: ErrorCode | None = None
    """Set if the refusal should stop the run."""
    age_ms: int = 0
    """How long after the batch was sent it was seen to have ended."""


class DueBatch(Record, kw_only=True):
    id: str
    route: BatchRoute
    handle: str | None = None
    """Set once the vendor has taken it."""
    age_ms: int = 0
    failures: int = 0
    failing_ms: int = 0
    is_cancelled: bool = False
    is_unwanted: bool = False
    """Whether its run has stopped."""
    was_reached: bool = False
    """Whether its run has ever submitted a batch."""
    may_be_sent: bool = False
    """Whether a worker was lost while it was submitting this."""


class BatchedRequests:
    """A call's side of its batches."""

    def __init__(self, jobs: JobStore, claim: Claim, provider: str) -> None:
        self.provider = provider
        self._jobs = jobs
        self._claim = claim

    async def add(
        self, request_id: str, route: BatchRoute, body: str, size: int, kept: Sequence[str]
    ) -> None:
        """Queues a request, and forgets the call's earlier ones but for those in `kept`."""
        fields = {"id": request_id, "route": route, "size": size, "kept": kept}
        await self._jobs.write_fenced(
            "add_batch_request", self._claim, **fields, body=_compressed(body.encode())
        )

    async def find(
        self, request_id: str, *, was_read: bool = False
    ) -> RequestResult | Literal["pending"] | None:
        """Returns None if the request must be made again."""
        reply = await self._jobs.write_fenced(
            "find_batch_request", self._claim, id=request_id, wasRead=was_read
        )
        if isinstance(reply, bytes):
            return msgspec.msgpack.decode(zlib.decompress(reply), type=RequestResult)
        return "pending" if reply else None


class HeldBatch:
    """A batch that one worker holds, until it calls `wait` or every request has a result."""

    def __init__(self, link: Link, worker_id: str, due: DueBatch) -> None:
        self.due = due
        self._link = link
        self._worker_id = worker_id

    async def request_ids(self) -> list[str]:
        return [request_id.decode() for request_id, _ in await self._read(with_bodies=False)]

    async def bodies(self) -> dict[str, str]:
        requests = await self._read(with_bodies=True)
        return {name.decode(): zlib.decompress(body).decode() for name, body in requests}

    async def note_sent(self, handle: str) -> bool:
        """Returns False if the batch has passed to another worker."""
        return bool(await self._update("sent", handle=handle))

    async def note_cancelled(self) -> None:
        await self._update("cancelled")

    async def wait(self, holdup: str, seconds: float, *, has_failed: bool = False) -> None:
        await self._update("wait", holdup=holdup, waitMs=int(seconds * 1000), hasFailed=has_failed)

    async def make_room(self, holdup: str) -> bool:
        """Has the batch sent again, later or in halves. Returns False if neither can help."""
        return bool(await self._update("overflow", holdup=holdup, halfId=new_id()) != b"hopeless")

    async def deliver(self, results: Mapping[str, RequestResult | None]) -> None:
        """Stores results and wakes their calls. A call that is given None asks again."""
        items = list(results.items())
        for first in range(0, len(items), _RESULTS_IN_A_WRITE):
            page = [_stored(*item) for item in items[first : first + _RESULTS_IN_A_WRITE]]
            await self._update("results", results=page)

    async def _read(self, *, with_bodies: bool) -> list[tuple[bytes, bytes]]:
        requests: list[tuple[bytes, bytes]] = []
        query = {"batchId": self.due.id, "withBodies": with_bodies}
        while page := await self._link.request("read_batch", query | {"first": len(requests)}):
            requests += page
        return requests

    async def _update(self, step: str, **fields: object) -> Any:
        request = {"batchId": self.due.id, "workerId": self._worker_id, "step": step}
        return await self._link.call_with_retry("update_batch", request | fields)


class BatchStore:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def take(
        self, worker_id: str, queues: Sequence[str], holding: Collection[str]
    ) -> tuple[list[HeldBatch], float]:
        """Returns the batches that are due, and the seconds after which to ask again."""
        request = {"workerId": worker_id, "queues": queues, "holding": dict.fromkeys(holding, True)}
        taken, wait_ms = await self._link.call_with_retry("take_batches", request)
        held = [HeldBatch(self._link, worker_id, codec.decode(text, DueBatch)) for text in taken]
        return held, wait_ms / 1000


def _stored(request_id: str, result: RequestResult | None) -> dict[str, object]:
    if result is None:
        return {"id": request_id}
    text = _compressed(msgspec.msgpack.encode(result))
    return {"id": request_id, "text": text, "isFailure": result.status != "succeeded"}


def _compressed(data: bytes) -> msgspec.Raw:
    return as_binary(zlib.compress(data, 1))
