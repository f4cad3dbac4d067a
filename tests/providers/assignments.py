"""Assignments for tests, with a recorder that keeps what it is given."""

import asyncio
import json
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from workflow_engine.core.calls import Call
from workflow_engine.core.results import Usage
from workflow_engine.providers.model.transcript import steps_of
from workflow_engine.providers.protocol import Assignment

_CALL_FIELDS = set(Call.__struct_fields__) - set(Assignment.__dataclass_fields__)


@dataclass
class Record:
    spent: list[tuple[str | None, Usage]] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)
    pauses: list[float] = field(default_factory=list)
    saved: list[Any] = field(default_factory=list)
    marks: list[dict[str, Any]] = field(default_factory=list)
    """For each saved turn, those of `paths`, `acted` and `is_answer` that were set."""
    parks: list[tuple[str, float]] = field(default_factory=list)

    async def save(self, turn, **marks):
        self.saved.append(json.loads(json.dumps(turn, ensure_ascii=False).encode()))
        self.marks.append({name: value for name, value in marks.items() if value})

    async def park(self, reason, seconds, *, is_timed=False):
        self.parks.append((reason, seconds))
        await asyncio.sleep(seconds)

    async def share_prefix(self, digest):
        return "cached"

    def spend(self, model: str | None, usage: Usage) -> None:
        self.spent.append((model, usage))

    def permit(self, demand):
        return nullcontext(demand.output_tokens)

    def untimed(self):
        return nullcontext()

    async def slow_down(self, seconds):
        self.pauses.append(seconds)

    def note(self, role: str, text: str) -> None:
        self.notes.append((role, text))

    @property
    def steps(self) -> list[tuple[str, str]]:
        return [step for turn in self.saved for step in steps_of(turn)]

    @property
    def usage(self) -> Usage:
        return sum((usage for _, usage in self.spent), Usage())


def assign(prompt: str = "hello", **given: Any) -> Assignment:
    """Takes the fields of an assignment, and the call's options."""
    options = {key: given.pop(key) for key in _CALL_FIELDS & given.keys()}
    call = Call(seq=7, prompt=prompt, label="a label", **options)
    given.setdefault("recorder", Record())
    return Assignment(call=call, run_id="run-1", child_id="child-1", **given)
