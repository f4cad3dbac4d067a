"""Reports on a run, on one of its calls, and on the fleet."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from workflow_engine.client.engine import BaseEngine
from workflow_engine.client.progress import CallSummary
from workflow_engine.client.run_reader import RunReader, RunReaders
from workflow_engine.client.savings import Savings
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.models import JsonModel
from workflow_engine.core.options import Permission
from workflow_engine.core.queues import queue_name
from workflow_engine.core.repositories import Child
from workflow_engine.core.results import RunSummary, Usage
from workflow_engine.core.workers import WorkerInfo
from workflow_engine.core.workspaces import Workspace
from workflow_engine.policy.children import list_children
from workflow_engine.store.journal import JournalEntry
lazy from workflow_engine.providers.model.transcript import steps_of


class Subtotal(JsonModel):
    name: str
    calls: int = 0
    usage: Usage = Usage()


class PhaseProgress(JsonModel):
    title: str | None = None
    is_current: bool = False
    states: dict[str, int]
    """How many of its calls are in each state."""


class RunOverview(RunSummary):
    description: str | None = None
    workspace: Workspace | None = None
    rights: list[Permission] = []
    saved: Savings = Savings()
    phases: list[PhaseProgress] = []
    dropped: list[str] = []
    """The reason for each item that was dropped."""


class RunReport(RunOverview):
    by_phase: list[Subtotal] = []
    by_model: list[Subtotal] = []
    calls: list[CallSummary] = []
    pending: list[CallSummary] = []
    """The calls that have not started, which `calls` leaves out."""
    children: list[Child] | None = None


class CallReport(CallSummary):
    prompt: str
    options: dict[str, Any]
    answer: str | None = None
    """The answer, as JSON text."""
    raw: str | None = None
    transcript: list[dict[str, str]] = []


def overview_of(reader: RunReader) -> RunOverview:
    progress, start = reader.progress, reader.progress.start
    assert start
    summary = reader.record.summary()
    return RunOverview(
        **dict(summary),
        description=start.meta.description,
        workspace=start.workspace,
        rights=start.rights,
        saved=Savings.of(summary.usage, reused=progress.saved),
        phases=[
            PhaseProgress(title=title, is_current=title == progress.phase, states=+states)
            for title, states in progress.states.items()
        ],
        dropped=reader.dropped,
    )


async def report_run(
    engine: BaseEngine, run_id: str, readers: RunReaders | None = None
) -> RunReport:
    """A server passes its `readers`, so that only the ledger's new entries are read."""
    reader = await (readers or RunReaders()).read(engine.store.runs, run_id)
    calls = sorted(reader.progress.calls.values(), key=lambda call: call.seq)
    started = [call for call in calls if call.attempts]
    runs = engine.store.runs
    return RunReport(
        **dict(overview_of(reader)),
        calls=started,
        pending=[call for call in calls if not call.attempts],
        by_phase=_subtotals(started, lambda call: call.phase or "(no phase)"),
        by_model=_subtotals(started, lambda call: call.model),
        children=await list_children(runs, reader.run_id) if reader.record.repositories else None,
    )


async def report_call(
    engine: BaseEngine, run_id: str, seq: int, readers: RunReaders | None = None
) -> CallReport:
    runs = engine.store.runs
    reader = await (readers or RunReaders()).read(runs, run_id)
    run_id, summary = reader.run_id, reader.progress.calls.get(seq)
    if not summary or not (call := await runs.call(run_id, seq)):
        raise invalid_argument(f"there is no call {seq}; `wfe show {run_id}` lists the calls")
    summary = summary.model_copy()  # It may end while the rest is read.
    end = await reader.end_of(seq)
    asked = msgspec.to_builtins(msgspec.structs.replace(call, shared_prefix=None, cache_key=None))
    return CallReport(
        **dict(summary),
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
