"""Reports on a run, on one of its calls, and on the fleet."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import msgspec

from workflow_engine.client.engine import Engine
from workflow_engine.core.calls import Permission
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.events import CallOutcome
from workflow_engine.core.models import JsonModel
from workflow_engine.core.queues import DEFAULT_POOL, queue_name, task_id, unserved
from workflow_engine.core.results import RunSummary, Usage
from workflow_engine.core.runs import check_run_id
from workflow_engine.core.workers import WorkerInfo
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
    rights: list[Permission] = []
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
    histories: defaultdict[int, list[Entry]] = defaultdict(list)
    async for entry in engine.store.runs.entries(run_id):
        if entry.seq:
            entry.text, entry.value, entry.raw = b"", None, None  # these may be large
            histories[entry.seq].append(entry)
        elif entry.type == "dropped" and entry.reason:
            report.dropped.append(entry.reason)
    report.calls = [_summarise(run_id, histories[seq]) for seq in sorted(histories)]
    report.by_phase = _subtotals(report.calls, lambda call: call.phase or "(no phase)")
    report.by_model = _subtotals(report.calls, lambda call: call.model)
    config = await engine.store.runs.config(run_id)
    report.workspace, report.rights = config.workspace, config.rights
    return report


async def report_call(engine: Engine, run_id: str, seq: int) -> CallReport:
    runs = engine.store.runs
    history = []
    async for entry in runs.entries(check_run_id(run_id)):
        if seq and entry.seq == seq:
            history.append(entry)
            if entry.outcome:
                break
    call = await runs.call(run_id, seq)
    if not history or call is None:
        raise invalid_argument(f"no call {seq} has started; `wfe show {run_id}` lists the calls")
    asked = msgspec.to_builtins(call)
    return CallReport(
        **dict(_summarise(run_id, history)),
        prompt=call.prompt,
        options={name: asked[name] for name in asked.keys() - {"seq", "prompt", "label", "phase"}},
        answer=history[-1].value,
        raw=history[-1].raw,
        transcript=msgspec.to_builtins(await runs.transcript(run_id, seq)),
    )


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


def _summarise(run_id: str, history: list[Entry]) -> CallSummary:
    """`history` is a call's start, its retries, and its end if it has one."""
    start, last = history[0], history[-1]
    return CallSummary(
        seq=start.seq,
        label=start.label,
        phase=start.phase,
        child_id=task_id(run_id, start.seq),
        worker=last.worker,
        attempts=max(entry.attempt for entry in history),
        started_at=start.time,
        ended_at=last.time if last.outcome else None,
        outcome=last.outcome,
        usage=last.usage or Usage(),
        model=last.model,
        error=last.error,
        reused=last.origin is not None,
        branch=last.branch,
    )


class QueueState(JsonModel):
    name: str
    slots: int
    open: int
    """Calls, or runs, that have not ended."""


class FleetReport(JsonModel):
    workers: list[WorkerInfo]
    queues: list[QueueState]


async def report_fleet(engine: Engine) -> FleetReport:
    fleet = engine.store.fleet
    workers = sorted(await fleet.workers(), key=lambda info: info.name)
    depths = await fleet.queue_depths()
    depths |= Counter(queue_name("runs", pool) for pool in await fleet.active_pools())
    slots = sum((Counter(info.slots) for info in workers), Counter[str]())
    queues = [
        QueueState(name=name, slots=slots[name], open=depths.get(name, 0))
        for name in sorted({*slots, *depths})
    ]
    return FleetReport(workers=workers, queues=queues)


async def holdups(engine: Engine, run_id: str) -> list[str]:
    """Why a run on a fleet cannot go on, for each of its queues that no live worker serves."""
    record = await engine.store.runs.record(run_id)
    if record.settled or record.pool != DEFAULT_POOL:
        return []
    states = {queue.name: queue for queue in (await report_fleet(engine)).queues}
    needed = [queue_name("runs", DEFAULT_POOL), *(record.agent_queues if record.open else ())]
    return [unserved(name) for name in needed if name in states and not states[name].slots]
