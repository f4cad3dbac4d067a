"""Prints runs, calls, workers and schedules as tables."""

import json

from workflow_engine.cli import wording
from workflow_engine.cli.terminal import one_line, print_json, print_table, say, show
from workflow_engine.client.progress import CallSummary
from workflow_engine.client.reports import CallReport, FleetReport, RunReport
from workflow_engine.core.results import RunSummary
from workflow_engine.core.schedules import Occurrence, ScheduleSummary
from workflow_engine.core.workers import WorkerInfo


def print_runs(runs: list[RunSummary]) -> None:
    if runs:
        heading = ["RUN", "NAME", "STATUS", "STARTED", "TOOK", "AGENTS", "FAILED", ""]
        print_table([heading, *map(_run_row, runs)])
    else:
        say("No runs yet. Start one with `wfe run SCRIPT`.")


def print_run(report: RunReport) -> None:
    origin = f", resumed from {report.resumed_from}" if report.resumed_from else ""
    show(
        f"{one_line(report.name)}: run {report.run_id}, {wording.moment(report.started_at)}{origin}"
    )
    show(wording.workspace_line(report))
    show(wording.ending(report, report.status))
    if report.holdup:
        show(f"waiting: {report.holdup}")
    if report.calls:
        show("")
        heading = ["SEQ", "PHASE", "LABEL", "OUTCOME", "TOOK", "TOKENS", "WORKER"]
        print_table([heading, *map(_call_row, report.calls)])
    for title, subtotals in [("PHASE", report.by_phase), ("MODEL", report.by_model)]:
        if subtotals:
            show("")
            rows = [[one_line(s.name, 48), f"{s.calls:,}", str(s.usage)] for s in subtotals]
            print_table([[title, "CALLS", "SPENT"], *rows])
    causes = [f"#{call.seq} failed: {call.error}" for call in report.calls if call.error]
    causes += [f"#{call.seq} edited: {call.branch}" for call in report.calls if call.branch]
    if causes := causes + [f"dropped: {reason}" for reason in report.dropped]:
        show("\n".join(["", *causes]))


def print_call(report: CallReport, as_json: bool) -> None:
    answer = json.loads(report.answer or "null")
    if as_json:
        print_json(report.to_json() | {"answer": answer})
        return
    show("  ".join(filter(None, [*_call_row(report), report.model])))
    if report.answer and not isinstance(answer, str):
        answer = json.dumps(answer, ensure_ascii=False, indent=2)
    sections = [
        ("options", report.options and json.dumps(report.options, ensure_ascii=False)),
        ("prompt", report.prompt),
        *((step["role"], step["text"]) for step in report.transcript),
        ("answer", answer),
        ("failure", report.error),
        ("raw output", report.raw),
    ]
    for title, text in sections:
        if text:
            show(f"\n── {title}\n{text}")


def print_fleet(report: FleetReport) -> None:
    if report.workers:
        print_table(
            [["WORKER", "POOL", "SLOTS", "ALLOW", "PROVIDERS"], *map(_worker_row, report.workers)]
        )
        for worker in report.workers:
            if worker.problem:
                show(f"{worker.name} passes calls on: {one_line(worker.problem, 400)}")
    else:
        say("No worker is alive. Start one with `wfe worker`.")
    if report.queues:
        rows = [
            [one_line(queue.name), f"{queue.open:,}", f"{queue.slots:,}"] for queue in report.queues
        ]
        show("")
        print_table([["QUEUE", "OPEN", "SLOTS"], *rows])
    if report.archive_problem:
        show(f"\nwarning: {one_line(report.archive_problem, 800)}")


def print_schedules(schedules: list[ScheduleSummary]) -> None:
    if schedules:
        heading = ["NAME", "WORKFLOW", "WHEN", "OVERLAP", "NEXT", "LAST"]
        print_table([heading, *map(_schedule_row, schedules)])
    else:
        say("No schedules yet. Add one with `wfe schedule add`.")


def print_schedule(schedule: ScheduleSummary, *, with_history: bool) -> None:
    next_times = ", ".join(map(wording.moment, schedule.next_times[:3]))
    facts = {
        "schedule": schedule.name,
        "workflow": one_line(schedule.workflow),
        "when": schedule.when,
        "overlap": schedule.overlap,
        "workspace": schedule.workspace,
        "branch": schedule.branch,
        "webhook": schedule.webhook,
        "next": "paused" if schedule.paused else f"{next_times} (local time)",
    }
    print_table([[title, fact] for title, fact in facts.items() if fact])
    if schedule.fires and with_history:
        show("")
        print_table([["TIME", "CAUSE", "STATUS", "RUN", "NOTE"], *map(_fire_row, schedule.fires)])


def _run_row(run: RunSummary) -> list[str]:
    return [
        run.run_id,
        one_line(run.name, 40),
        run.status + (" (dry run)" if run.dry_run else ""),
        wording.moment(run.started_at),
        wording.duration(run.ended_at - run.started_at) if run.ended_at else "",
        str(run.agents_started),
        str(run.agents_failed),
        one_line(run.holdup or ""),
    ]


def _call_row(call: CallSummary) -> list[str]:
    tokens = call.usage.input_tokens + call.usage.output_tokens
    return [
        f"#{call.seq}",
        one_line(call.phase or "", 24),
        one_line(call.label, 48),
        call.state + (f" (attempt {call.attempts})" if call.attempts > 1 else ""),
        wording.duration(call.ended_at - call.started_at) if call.ended_at else "",
        f"{tokens:,}" if tokens else "",
        call.worker,
    ]


def _worker_row(worker: WorkerInfo) -> list[str]:
    slots = (f"{count:,} {queue.split('.')[1]}" for queue, count in worker.slots.items())
    return [
        worker.name,
        worker.pool,
        ", ".join(slots),
        ",".join(worker.capabilities.allow),
        ", ".join(worker.capabilities.providers),
    ]


def _schedule_row(schedule: ScheduleSummary) -> list[str]:
    return [
        schedule.name,
        one_line(schedule.workflow, 40),
        schedule.when,
        schedule.overlap,
        "paused" if schedule.paused else wording.moment(schedule.next_times[0]),
        schedule.fires[0].status if schedule.fires else "",
    ]


def _fire_row(fire: Occurrence) -> list[str]:
    notes = [one_line(text, 400) for text in (fire.pull_request, fire.reason) if text]
    notes.append(f"(webhook {fire.webhook})" if fire.webhook else "")
    note = " ".join(filter(None, notes))
    return [wording.moment(fire.time), fire.cause, fire.status, fire.run_id or "", note]
