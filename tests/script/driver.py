"""Plays a run's part against a real script process."""

import json
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pytest

from workflow_engine.core.calls import Call
from workflow_engine.core.limits import Limits
from workflow_engine.core.runs import SCRIPT_RULES
from workflow_engine.script.messages import (
    Begin,
    Called,
    CallInput,
    Dropped,
    Input,
    Narrated,
    Output,
    Returned,
    Source,
    Threw,
    TimerInput,
    TimerSet,
)
from workflow_engine.script.pool import ScriptPool

SHARES_A_SANDBOX = pytest.mark.asyncio(loop_scope="module")
"""For modules that use the `sandbox` fixture, which lives on the module's loop."""

CLOCK = 1_800_000_000_000
HEADER = "export const meta = {name: 'saved', description: 'A saved script'}\n"


def begin(text: str, *, args: object = None, limits: dict[str, int] | None = None, **rest) -> Begin:
    chosen = Limits(**limits or {})
    return Begin(
        **{"clock": CLOCK, "seed": 1, "rules": SCRIPT_RULES} | rest,
        source=Source.of(text, "main.js"),
        args=None if args is None else json.dumps(args),
        limits=chosen.model_dump(),
        limits_at_maximum=chosen.at_maximum,
    )


def echo(call: Call) -> CallInput:
    return CallInput(CLOCK, call.seq, json.dumps(f"re: {call.prompt}"), output_tokens=10)


@dataclass
class Transcript:
    inputs: list[Input] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)

    @property
    def value(self) -> Any:
        assert isinstance(self.outputs[-1], Returned), self.outputs[-1]
        return json.loads(self.outputs[-1].value)

    @property
    def threw(self) -> Threw:
        assert isinstance(self.outputs[-1], Threw), self.outputs[-1]
        return self.outputs[-1]

    @property
    def calls(self) -> list[Call]:
        return [output.call for output in self.outputs if isinstance(output, Called)]

    @property
    def narration(self) -> list[str]:
        return [output.text for output in self.outputs if isinstance(output, Narrated)]

    @property
    def drops(self) -> list[str]:
        return [output.reason for output in self.outputs if isinstance(output, Dropped)]


async def drive(
    scripts: ScriptPool, text: str, *, answer: Callable[[Call], CallInput] = echo, **settings
) -> Transcript:
    """Runs a script to its end, answering calls and firing timers in the order it made them."""
    transcript = Transcript()
    due: deque[Input] = deque([begin(text, **settings)])
    process = await scripts.open(text)
    try:
        while not (transcript.outputs and isinstance(transcript.outputs[-1], Returned | Threw)):
            transcript.inputs.append(due.popleft())
            for output in await process.step(transcript.inputs[-1:]):
                transcript.outputs.append(output)
                if isinstance(output, Called):
                    due.append(answer(output.call))
                elif isinstance(output, TimerSet):
                    due.append(TimerInput(transcript.inputs[-1].clock + output.delay_ms, output.id))
    finally:
        process.close()
    return transcript
