"""Runs a script in the real script engine with canned answers, and no Redis, worker or command."""

import inspect
import json
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from pydantic import ValidationError

from workflow_engine.client.catalog import read_script
from workflow_engine.client.host import Candidates
from workflow_engine.client.spec import build_spec
from workflow_engine.core.calls import Call
from workflow_engine.core.errors import ErrorCode, invalid_argument
from workflow_engine.core.events import CallOutcome
from workflow_engine.core.limits import Limits
from workflow_engine.core.models import violations
from workflow_engine.core.options import check_options
from workflow_engine.core.results import RunResult
from workflow_engine.core.runs import RunSpec, new_id
from workflow_engine.core.settings import Settings
from workflow_engine.machine.blocking import run_blocking
from workflow_engine.providers.echo import echo
from workflow_engine.providers.protocol import Answer, Failure
from workflow_engine.runtime.calls.results import result_of
from workflow_engine.runtime.runs.driver import begin_of
from workflow_engine.script import messages
from workflow_engine.script.pool import ScriptPool

__all__ = ["CannedCall", "CannedResult", "Failure", "run"]

_START_MS = 1_767_225_600_000  # 2026-01-01T00:00:00Z


@dataclass
class CannedCall:
    seq: int
    kind: str
    prompt: str
    label: str
    phase: str | None
    options: dict[str, Any]
    outcome: CallOutcome = "cancelled"
    value: Any = None
    error: str | None = None


class CannedResult(RunResult):
    calls: list[CannedCall] = []
    logs: list[str] = []
    dropped: list[str] = []
    """The reason for each item that a throw turned into null."""

    def to_json(self) -> dict[str, Any]:
        return RunResult(**{name: getattr(self, name) for name in RunResult.model_fields}).to_json()


def run(
    script: str | Path | None = None,
    *,
    workflow: str | None = None,
    args: Any = ...,
    meta: Any = None,
    agent: Callable[[str, dict[str, Any]], Any] | None = None,
    shell: Callable[[str], Any] | None = None,
    ask: Callable[[str, dict[str, Any]], Any] | None = None,
    **limits: int,
) -> CannedResult:
    """Runs a script to its end, and returns its result with the calls that it made.

    `agent`, `shell` and `ask` answer those hooks, in the order of the calls. Whatever they raise
    is raised here. A timer fires as soon as no call is open. Other keywords are limits.
    """
    try:
        settings = Settings(limits=Limits.model_validate(limits))
    except ValidationError as error:
        raise invalid_argument(f"invalid limits: {violations(error)}") from None
    text, file = read_script(script, workflow, settings.limits)
    options = {
        "file": file or Path("script.js"),
        "meta": meta,
        "workspace": "none",
        "allow": ["host"] if shell else [],  # No command runs, so no sandbox is needed.
        **({} if args is ... else {"args": args}),
    }

    async def build_and_play() -> CannedResult:
        spec = await build_spec(text, check_options(options), settings, _NoWorkers())
        return await _Player(spec, {"agent": agent, "shell": shell, "ask": ask}).play()

    return run_blocking(build_and_play())


class _NoWorkers:
    async def workers(self, pool: str) -> Candidates:
        return Candidates([])


class _Player:
    def __init__(self, spec: RunSpec, hooks: dict[str, Callable[..., Any] | None]) -> None:
        self._spec = spec
        self._hooks = hooks
        self._clock = _START_MS
        self._open: deque[Call] = deque()
        self._timers: dict[int, int] = {}
        """When each is due."""
        self._result = CannedResult(run_id=new_id(), stop_reason="completed")

    async def play(self) -> CannedResult:
        bundle = self._spec.bundle.model_copy(update={"seed": 0})
        given: messages.Input = begin_of(bundle, self._spec.config, self._clock)
        async with ScriptPool() as scripts:
            with closing(await scripts.open(*bundle.texts)) as script:
                while not self._take_step(await script.step([given])):
                    given = await self._answer() if self._open else self._fire_timer()
        self._result.agents_started = len(self._result.calls)
        self._result.items_dropped = len(self._result.dropped)
        return self._result

    def _take_step(self, outputs: list[messages.Output]) -> bool:
        """Records what the script did, and returns whether it has ended."""
        calls_before = len(self._result.calls)
        for output in outputs:
            self._take(output)
        if self._result.error_code == ErrorCode.AGENT_CAP:  # As in a real run, these never start.
            del self._result.calls[calls_before:]
        return any(isinstance(output, messages.Returned | messages.Threw) for output in outputs)

    def _take(self, output: messages.Output) -> None:
        result = self._result
        match output:
            case messages.Called(call):
                self._open.append(call)
                options = msgspec.to_builtins(call)
                for name in ("seq", "kind", "prompt"):
                    options.pop(name, None)
                result.calls.append(
                    CannedCall(call.seq, call.kind, call.prompt, call.label, call.phase, options)
                )
            case messages.Narrated("log", text):
                result.logs.append(text)
            case messages.Dropped(reason):
                result.dropped.append(reason)
            case messages.Skipped():
                result.items_skipped = (result.items_skipped or 0) + 1
            case messages.TimerSet(timer, delay_ms):
                self._timers[timer] = self._clock + delay_ms
            case messages.TimerCleared(timer):
                self._timers.pop(timer, None)
            case messages.Returned(value, warning):
                result.value = json.loads(value)
                result.logs += [warning] if warning else []
            case messages.Threw(error, code):
                result.stop_reason, result.error, result.error_code = "error", error, code

    async def _answer(self) -> messages.CallInput:
        call = self._open.popleft()
        record = self._result.calls[call.seq - 1]
        ended = result_of(await self._reply(call, record.options), call, self._spec.config.limits)
        value = ended.value or "null"
        record.outcome, record.value, record.error = ended.outcome, json.loads(value), ended.error
        self._result.agents_failed += ended.outcome == "failed"
        if ended.exit_code:
            self._result.commands_failed = (self._result.commands_failed or 0) + 1
        return messages.CallInput(self._clock, call.seq, value, error=ended.error, kind=ended.kind)

    async def _reply(self, call: Call, options: dict[str, Any]) -> Answer | Failure:
        if (hook := self._hooks[call.kind]) is None:
            return echo(call)
        reply = hook(call.prompt) if call.kind == "shell" else hook(call.prompt, options)
        if inspect.isawaitable(reply):
            reply = await reply
        if reply is None:
            return Failure(f"the test's {call.kind} function returned None")
        if isinstance(reply, Failure):
            return reply
        if call.kind == "shell":
            if not isinstance(reply, str | dict):
                raise TypeError(
                    f"the test's shell function returned {reply!r}; return stdout as text, or a "
                    "dict with any of exitCode, stdout and stderr"
                )
            streams = {"stdout": reply} if isinstance(reply, str) else reply
            return Answer({"exitCode": 0, "stdout": "", "stderr": ""} | streams)
        return Answer(reply)

    def _fire_timer(self) -> messages.TimerInput:
        timer = min(self._timers, key=self._timers.__getitem__)
        self._clock = self._timers.pop(timer)
        return messages.TimerInput(self._clock, timer)
