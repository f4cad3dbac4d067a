"""A run's events as server-sent events.

An id is an entry's position and time. The position alone would not do: if Redis loses the tail
of a ledger, other entries take the same positions.
"""

from collections.abc import AsyncIterator
from http import HTTPStatus

from fastapi import Response
from sse_starlette import EventSourceResponse

from workflow_engine.client.progress import event_of
from workflow_engine.core.errors import RunNotFoundError, StoreUnavailableError
from workflow_engine.store.entries import Entry
from workflow_engine.store.records import Cursor
from workflow_engine.store.runs import RunStore

ID_PATTERN = "^[0-9]{1,10}-[0-9]{1,14}$"
BEFORE_THE_FIRST = "0-0"


async def stream_events(runs: RunStore, run_id: str, last_id: str) -> Response:
    position, time = map(int, last_id.split("-"))
    record = await runs.record(run_id)
    if (position, time) == (record.length, record.ended_at):
        return Response(status_code=HTTPStatus.NO_CONTENT)  # stops an EventSource for good
    return EventSourceResponse(
        _batches(runs, run_id, Cursor(position=position, time=time)), sep="\n"
    )


async def _batches(runs: RunStore, run_id: str, seen: Cursor) -> AsyncIterator[bytes]:
    """Yields one chunk for each batch, since a long run has tens of thousands of events."""
    try:
        async for entries in runs.follow(run_id, seen):
            yield "".join(map(_message, entries)).encode()
    except RunNotFoundError:
        pass  # The stream ends, and the next request is told why.
    except StoreUnavailableError as error:
        # The status has been sent. A client ignores this comment, and connects again.
        yield f": {error.code}: {' '.join(error.message.split())}\n\n".encode()


def _message(entry: Entry) -> str:
    if (event := event_of(entry)) is None:
        return ""
    # In ASCII, since some clients end a line at U+2028, and terminals obey U+009B.
    data = event.model_dump_json(exclude_none=True, ensure_ascii=True)
    return f"id: {entry.position}-{entry.time}\ndata: {data}\n\n"
