"""The runs and calls that have ended, and wait to be exported as spans."""

import msgspec

from workflow_engine.core.results import Usage
from workflow_engine.store.codec import Record, build_model
from workflow_engine.store.link import Link


class EndedSpan(Record, kw_only=True):
    run_id: str
    started_at: int
    ended_at: int
    outcome: str
    worker: str | None = None
    error: str | None = None
    error_type: str | None = None
    usage: Usage | None = None


class RunSpan(EndedSpan, kw_only=True, tag="run"):
    name: str
    parent: str | None = None
    resumed_from: str | None = None


class CallSpan(EndedSpan, kw_only=True, tag="call"):
    seq: int
    attempts: int
    exit_code: int | None = None
    model: str | None = None
    is_reused: bool | None = None
    child_run_id: str | None = None


_DECODER = msgspec.json.Decoder(RunSpan | CallSpan, dec_hook=build_model)


class SpanStore:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def take(self, queue: str, count: int) -> list[RunSpan | CallSpan]:
        """Removes and returns the oldest spans of the runs whose scripts are in this queue."""
        texts = await self._link.request("take_spans", {"queue": queue, "count": count})
        return list(map(_DECODER.decode, texts))
