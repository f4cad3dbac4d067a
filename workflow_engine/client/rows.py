"""A run's answers as rows, one for each call that has ended."""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from workflow_engine.core.events import AgentEnd, CallOutcome
from workflow_engine.store.entries import CallEnded, Entry


@dataclass(frozen=True, slots=True)
class Row:
    seq: int
    label: str
    phase: str | None
    outcome: CallOutcome
    value: Any
    error: str | None

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


async def rows_of(entries: AsyncIterator[Entry], phase: str | None) -> AsyncIterator[Row]:
    """Yields a row for each call's end among `entries`, in any phase or only in this one."""
    async for entry in entries:
        if isinstance(entry, CallEnded):
            end = AgentEnd.model_validate_json(entry.text)
            if phase in (None, end.phase):
                value = json.loads(entry.value or "null")
                yield Row(end.seq, end.label, end.phase, end.outcome, value, end.error)
