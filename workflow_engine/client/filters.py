"""Finds runs by their name, status, age or parent."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from workflow_engine.client.engine import BaseEngine
from workflow_engine.core.errors import RunNotFoundError, invalid_argument
from workflow_engine.core.results import RunSummary, Status
from workflow_engine.core.timing import seconds_in

_STATUSES = [*(status for part in get_args(Status) for status in get_args(part)), "failed"]


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """A run must match every field that is set."""

    name: str | None = None
    """Part of its workflow's name, in any case."""
    status: str | None = None
    """Statuses with commas between them. `failed` is an error, or any of a run's `problems`."""
    since: str | None = None
    """An age such as `2d`, or an ISO date or time, before which it did not start."""
    parent: str | None = None
    """Its parent, which may be a run's id or the start of one."""
    search: str | None = None
    """Part of its name, id, parent or error, in any case."""


async def find_runs(
    engine: BaseEngine, wanted: RunFilter, before: str | None = None
) -> AsyncIterator[RunSummary]:
    """Yields the matching runs that started before the run `before`, newest first."""
    runs = engine.store.runs
    statuses = _statuses_in(wanted.status)
    earliest = _time_of(wanted.since, await runs.now()) if wanted.since else 0
    parents = {wanted.parent}
    if wanted.parent:
        with suppress(RunNotFoundError):  # A parent is any text, and need not be a run.
            parent = await runs.record(await runs.resolve(wanted.parent))
            parents.add(parent.run_id)
            if wanted.parent == parent.run_id:
                earliest = max(earliest, parent.started_at)
    async for run in engine.runs(before):
        if run.started_at < earliest:
            return
        has_failed = run.status == "error" or run.problems
        if (
            (not statuses or run.status in statuses or ("failed" in statuses and has_failed))
            and (not wanted.parent or run.parent in parents)
            and _is_in(wanted.name, run.name)
            and _is_in(wanted.search, run.name, run.run_id, run.parent, run.error)
        ):
            yield run


def _is_in(part: str | None, *texts: str | None) -> bool:
    return not part or any(part.casefold() in text.casefold() for text in texts if text)


def _statuses_in(text: str | None) -> list[str]:
    statuses = (text or "").replace(",", " ").split()
    for status in statuses:
        if status not in _STATUSES:
            raise invalid_argument(f"{status!r} is no status; use {', '.join(_STATUSES)}")
    return statuses


def _time_of(since: str, now: int) -> int:
    if re.fullmatch(r"[0-9]+[smhdw]", since):
        return now - seconds_in(since) * 1000
    try:
        return int(datetime.fromisoformat(since).timestamp() * 1000)
    except ValueError, OverflowError:
        raise invalid_argument(
            f"{since!r} is no age or time; write one like 12h, 7d, 2027-01-31 or 2027-01-31T09:00Z"
        ) from None
