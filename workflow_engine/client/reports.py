"""Reports on a run, on one of its calls, and on the fleet."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, cast

import msgspec

from workflow_engine.client.engine import BaseEngine
from workflow_engine.client.progress import CallSummary, Progress, event_of
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.events import Event
from workflow_engine.core.models import JsonModel
from workflow_engine.core.options import Permission
from workflow_engine.core.queues import queue_name
from workflow_engine.core.results import RunSummary, Usage
from workflow_engine.core.runs import check_run_id
from workflow_engine.core.workers import WorkerInfo
from workflow_engine.core.workspaces import Workspace
from workflow_engine.store.entries import CallEnded, CallRetried, CallStarted, ItemDropped
from workflow_engine.store.journal import JournalEntry


class Subtotal(JsonModel):
    name: str
    calls: int = 0
    usage: Usage = Usage()


class RunReport(RunSummary):
    workspace: Workspace | None = None
    rights: list[Permission] = []
    by_phase: list[Subtotal] = []
    by_model: list[Subtotal] = []
    calls: list[CallSummary] = []
    dropped: list[str] = []
    """The reason for each item that was dropped."""


class CallReport(CallSummary):
    prompt: str
    options: dict[str, Any]
    answer: str | None = None
    """The answer, as JSON text."""
    raw: str | None = None
    transcript: list[dict[str, str]] = []


async def report_run(engine: BaseEngine, run_id: str) -> RunReport:
    summary = await engine.store.runs.record(check_run_id(run_id))
    report = RunReport.model_validate(dict(summary))
    progress = Progress()
    async for entry in engine.store.runs.entries(run_id):
        if isinstance(entry, ItemDropped):
            report.dropped.append(entry.reason)
        elif event := event_of(entry):
            progress.add(event)
    report.calls = [progress.calls[seq] for seq in sorted(progress.calls)]
    report.by_phase = _subtotals(report.calls, lambda call: call.phase or "(no phase)")
    report.by_model = _subtotals(report.calls, lambda call: call.model)
    config = await engine.store.runs.config(run_id)
    report.workspace, report.rights = config.workspace, config.rights
    return report


async def report_call(engine: BaseEngine, run_id: str, seq: int) -> CallReport:
    runs = engine.store.runs
    progress, end = Progress(), None
    async for entry in runs.entries(check_run_id(run_id)):
        if isinstance(entry, CallStarted | CallRetried | CallEnded) and entry.seq == seq:
            progress.add(cast(Event, event_of(entry)))
            if isinstance(entry, CallEnded):
                end = entry
                break
    call = await runs.call(run_id, seq)
    if seq not in progress.calls or call is None:
        raise invalid_argument(f"no call {seq} has started; `wfe show {run_id}` lists the calls")
    asked = msgspec.to_builtins(call)
    return CallReport(
        **dict(progress.calls[seq]),
        prompt=call.prompt,
        options={name: asked[name] for name in asked.keys() - {"seq", "prompt", "label", "phase"}},
        answer=end.value if end else None,
        raw=end.raw if end else None,
        transcript=[
            {"role": role, "text": text}
            for role, text in _steps(await runs.journal(run_id, seq, engine.settings))
        ],
    )


def _steps(journal: list[JournalEntry]) -> Iterator[tuple[str, str]]:
    from workflow_engine.providers.model.transcript import steps_of

    for entry in journal:
        if entry.step:
            yield entry.step.role, entry.step.text
        elif entry.feedback:
            yield "engine", entry.feedback
        elif entry.turn and not (entry.is_answer and entry is journal[-1]):
            yield from steps_of(json.loads(entry.turn))


def _subtotals(
    calls: list[CallSummary], key: Callable[[CallSummary], str | None]
) -> list[Subtotal]:
    groups: defaultdict[str | None, list[CallSummary]] = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    return [
        Subtotal(
            name=name, calls=len(group), usage=Usage.total(c.usage for c in group if not c.reused)
        )
        for name, group in groups.items()
        if name
    ]


class QueueState(JsonModel):
    name: str
    slots: int
    open: int
    """The number of calls, or of runs, that have not ended."""


class FleetReport(JsonModel):
    workers: list[WorkerInfo]
    queues: list[QueueState]
    archive_problem: str | None = None
    """Why the last try to use the archive failed."""


async def report_fleet(engine: BaseEngine) -> FleetReport:
    fleet = engine.store.fleet
    workers = sorted(await fleet.workers(), key=lambda info: info.name)
    depths = await fleet.queue_depths()
    depths |= Counter(queue_name("runs", pool) for pool in await fleet.active_pools())
    slots = sum((Counter(info.slots) for info in workers), Counter[str]())
    queues = [
        QueueState(name=name, slots=slots[name], open=depths.get(name, 0))
        for name in sorted({*slots, *depths})
    ]
    return FleetReport(
        workers=workers, queues=queues, archive_problem=await fleet.archive_problem()
    )
