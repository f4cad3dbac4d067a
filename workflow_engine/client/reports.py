"""What happened in a run, call by call."""

from collections.abc import Callable
from typing import Any

import msgspec

from workflow_engine.client.engine import Engine
from workflow_engine.core.calls import Right
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.events import AgentRetry, AgentStart, CallOutcome
from workflow_engine.core.models import JsonModel
from workflow_engine.core.results import RunSummary
from workflow_engine.core.runs import check_run_id
from workflow_engine.core.usage import Usage
from workflow_engine.core.workspaces import Workspace
from workflow_engine.store.records import Entry


class CallSummary(JsonModel):
    seq: int
    label: str
    phase: str | None = None
    child_id: str
    worker: str
    attempts: int = 1
    started_at: int
    ended_at: int | None = None
    outcome: CallOutcome | None = None
    """None while it runs."""
    usage: Usage = Usage()
    model: str | None = None
    error: str | None = None
    reused: bool = False
    branch: str | None = None


class Subtotal(JsonModel):
    name: str
    calls: int = 0
    usage: Usage = Usage()


class RunReport(RunSummary):
    workspace: Workspace | None = None
    rights: list[Right] = []
    by_phase: list[Subtotal] = []
    by_model: list[Subtotal] = []
    calls: list[CallSummary] = []
    dropped: list[str] = []
    """Why each dropped item was."""


class CallReport(CallSummary):
    prompt: str
    options: dict[str, Any]
    answer: str | None = None
    """JSON text."""
    raw: str | None = None
    transcript: list[dict[str, str]] = []


async def report_run(engine: Engine, run_id: str) -> RunReport:
    summary = await engine.store.runs.record(check_run_id(run_id))
    report = RunReport.model_validate(dict(summary))
    calls: dict[int, CallSummary] = {}
    async for entry in engine.store.runs.entries(run_id):
        if entry.seq:
            _update(calls, entry)
        elif entry.type == "dropped" and entry.reason:
            report.dropped.append(entry.reason)
    report.calls = [calls[seq] for seq in sorted(calls)]
    report.by_phase = _subtotals(report.calls, lambda call: call.phase or "(no phase)")
    report.by_model = _subtotals(report.calls, lambda call: call.model)
    terms = await engine.store.runs.terms(run_id)
    report.workspace, report.rights = terms.workspace, terms.rights
    return report


async def report_call(engine: Engine, run_id: str, seq: int) -> CallReport:
    runs = engine.store.runs
    calls: dict[int, CallSummary] = {}
    last = None
    async for entry in runs.entries(check_run_id(run_id)):
        if seq and entry.seq == seq:
            _update(calls, last := entry)
    call = await runs.call(run_id, seq)
    if last is None or call is None:
        raise invalid_argument(f"no call {seq} has started; `wfe show {run_id}` lists the calls")
    asked = msgspec.to_builtins(call)
    return CallReport(
        **dict(calls[seq]),
        prompt=call.prompt,
        options={name: asked[name] for name in asked.keys() - {"seq", "prompt", "label", "phase"}},
        answer=last.value,
        raw=last.raw,
        transcript=msgspec.to_builtins(await runs.transcript(run_id, seq)),
    )


def _subtotals(
    calls: list[CallSummary], key: Callable[[CallSummary], str | None]
) -> list[Subtotal]:
    subtotals: dict[str, Subtotal] = {}
    for call in calls:
        if name := key(call):
            subtotal = subtotals.setdefault(name, Subtotal(name=name))
            subtotal.calls += 1
            if not call.reused:
                subtotal.usage += call.usage
    return list(subtotals.values())


def _update(calls: dict[int, CallSummary], entry: Entry) -> None:
    if entry.type == "workflow/agent-start":
        start = AgentStart.model_validate_json(entry.text)
        calls[entry.seq] = CallSummary(**dict(start), started_at=entry.time)
    elif entry.type == "workflow/agent-retry":
        retry = AgentRetry.model_validate_json(entry.text)
        calls[entry.seq].worker, calls[entry.seq].attempts = retry.worker, retry.attempt
    else:
        call = calls[entry.seq]
        call.ended_at, call.outcome, call.error = entry.time, entry.outcome, entry.error
        call.usage, call.model = entry.usage or Usage(), entry.model
        call.reused, call.branch = entry.origin is not None, entry.branch
