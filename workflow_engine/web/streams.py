"""A run's events as server-sent events.

An id is an entry's position and time. The position alone would not do: if Redis loses the tail
of a ledger, other entries take the same positions.
"""

from collections.abc import AsyncIterator
from contextlib import suppress
from http import HTTPStatus

from fastapi import Response
from sse_starlette import EventSourceResponse

from workflow_engine.core.errors import RunNotFoundError, StoreUnavailableError
from workflow_engine.core.events import EVENT_TYPES
from workflow_engine.core.runs import check_run_id
from workflow_engine.store.ledger import RewoundError
from workflow_engine.store.records import Cursor, Entry
from workflow_engine.store.runs import RunStore

ID_PATTERN = "^[0-9]{1,10}-[0-9]{1,14}$"
BEFORE_THE_FIRST = "0-0"


async def stream_events(runs: RunStore, run_id: str, last_id: str) -> Response:
    position, time = map(int, last_id.split("-"))
    record = await runs.record(check_run_id(run_id))
    if (position, time) == (record.length, record.ended_at):
        return Response(status_code=HTTPStatus.NO_CONTENT)  # stops an EventSource for good
    return EventSourceResponse(
        _batches(runs, run_id, Cursor(position=position, time=time)), sep="\n"
    )


async def _batches(runs: RunStore, run_id: str, seen: Cursor) -> AsyncIterator[bytes]:
    """One write for each batch, since a long run has tens of thousands of events."""
    # If the run is gone by now, the stream ends, and the next request is told why.
    with runs.follow(run_id) as ledger, suppress(RunNotFoundError):
        ledger.seen = seen
        while True:
            try:
                entries = await ledger.next_entries()
            except RewoundError:
                ledger.rewind()
                continue
            except StoreUnavailableError as error:
                # The status has been sent. A client ignores this comment, and connects again.
                yield f": {error.code}: {' '.join(error.message.split())}\n\n".encode()
                return
            yield "".join(_message(e) for e in entries if e.type in EVENT_TYPES).encode()
            if any(entry.type == "workflow/end" for entry in entries):
                return


def _message(entry: Entry) -> str:
    event = EVENT_TYPES[entry.type].model_validate_json(entry.text)
    # In ASCII, since some clients end a line at U+2028, and terminals obey U+009B.
    data = event.model_dump_json(exclude_none=True, ensure_ascii=True)
    return f"id: {entry.position}-{entry.time}\ndata: {data}\n\n"
