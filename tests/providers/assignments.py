"""Assignments for tests, with a recorder that keeps what it is given."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from workflow_engine.core.calls import Call
from workflow_engine.core.results import Usage
from workflow_engine.providers.protocol import Assignment


@dataclass
class Record:
    spent: list[tuple[str | None, Usage]] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)
    pauses: list[float] = field(default_factory=list)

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
    def usage(self) -> Usage:
        return sum((usage for _, usage in self.spent), Usage())


def assign(prompt: str = "hello", **given: Any) -> Assignment:
    """Takes the fields of an assignment, and the call's schema, provider and effort."""
    options = {key: given.pop(key) for key in ("schema", "provider", "effort") if key in given}
    call = Call(seq=7, prompt=prompt, label="a label", **options)
    given.setdefault("recorder", Record())
    return Assignment(call=call, run_id="run-1", child_id="child-1", **given)
