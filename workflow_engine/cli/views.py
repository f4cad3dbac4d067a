"""Prints runs, calls, workers and schedules as tables."""

import json
import time

from workflow_engine.cli import wording
from workflow_engine.cli.repositories import repository_table
from workflow_engine.cli.terminal import one_line, print_json, print_table, say, show
from workflow_engine.client.progress import CallSummary
from workflow_engine.client.reports import CallReport, FleetReport, RunReport
from workflow_engine.core.results import RunSummary, exit_words
from workflow_engine.core.schedules import Occurrence, ScheduleSummary
from workflow_engine.core.workers import WorkerInfo


def print_runs(runs: list[RunSummary]) -> None:
    started = f"STARTED ({_zone()})"
    heading = ["RUN", "NAME", "STATUS", started, "TOOK", "DONE", "RUNNING", "QUEUED", "FAILED", ""]
    print_table([heading, *map(_run_row, runs)])


def print_run(report: RunReport) -> None:
    status = report.status + (" (dry run)" if report.dry_run else "")
    show(f"{one_line(report.name)}: run {report.run_id}, {status}")
    print_table([[title, one_line(fact, 1000)] for title, fact in _summary(report) if fact])
    if report.error:
        show(report.error)
    if report.children:
        show(f"\n{repository_table(report.children)}")
        return
    if calls := report.calls + report.pending:
        show("")
        heading = ["SEQ", "PHASE", "LABEL", "OUTCOME", "TOOK", "TOKENS", "WORKER"]
        print_table([heading, *map(_call_row, calls)])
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
    streams = []
    if report.answer and report.options.get("kind") == "shell":
        streams, answer = [(name, answer[name]) for name in ("stdout", "stderr")], None
    elif report.answer and not isinstance(answer, str):
        answer = json.dumps(answer, ensure_ascii=False, indent=2)
    sections = [
        ("options", report.options and json.dumps(report.options, ensure_ascii=False)),
        ("prompt", report.prompt),
        *((step["role"], step["text"]) for step in report.transcript),
        ("answer", answer),
        *streams,
        ("failure", report.error),
        ("raw output", report.raw),
    ]
    for title, text in sections:
        if text:
            show(f"\n── {title}\n{text}")


def print_fleet(report: FleetReport) -> None:
    if report.workers:
        print_table(
            [
                ["WORKER", "VERSION", "POOL", "SLOTS", "ALLOW", "PROVIDERS"],
                *map(_worker_row, report.workers),
            ]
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
        "workspaces": ", ".join(schedule.workspaces or ()),
        "branch": schedule.branch,
        "webhook": schedule.webhook,
        "next": "paused" if schedule.paused else f"{next_times} ({_zone()})",
    }
    print_table([[title, fact] for title, fact in facts.items() if fact])
    if schedule.fires and with_history:
        show("")
        print_table([["TIME", "CAUSE", "STATUS", "RUN", "NOTE"], *map(_fire_row, schedule.fires)])


def _summary(run: RunReport) -> list[tuple[str, str | None]]:
    took = f", took {wording.duration(run.ended_at - run.started_at)}" if run.ended_at else ""
    unstarted = f", {run.agents_unstarted:,} never started" if run.agents_unstarted else ""
    skipped = wording.count(run.items_skipped, "item") if run.items_skipped else None
    cached = run.usage.cache_read_tokens
    facts = [
        ("children" if run.repositories else "calls", f"{run.counts}{unstarted}"),
        ("skipped", skipped and f"{skipped} of pipeline(), by a null"),
        ("waiting", run.holdup),
        *(("problem", problem) for problem in run.problems),
        ("started", f"{wording.moment(run.started_at)} {_zone(run.started_at)}{took}"),
        ("spent", str(run.usage) + (f"; {cached:,} tokens read from the cache" if cached else "")),
        ("saved", run.saved.text),
        ("works in", wording.workspace_line(run)),
        ("parent", run.parent),
        ("resumed from", run.resumed_from),
        ("resumed as", run.successor),
    ]
    if changes := run.changes:
        facts += [
            ("branch", changes.branch and f"{changes.branch}: {changes.diffstat}"),
            ("commit", ", now ".join(filter(None, [changes.commit, changes.fast_forwarded]))),
            ("pull request", changes.pull_request),
        ]
    return facts


def _zone(milliseconds: int | None = None) -> str:
    return time.strftime("%Z", time.localtime(milliseconds and milliseconds / 1000))


def _run_row(run: RunSummary) -> list[str]:
    return [
        run.run_id,
        one_line(run.name, 40),
        run.status + (" (dry run)" if run.dry_run else ""),
        wording.moment(run.started_at),
        wording.duration(run.ended_at - run.started_at) if run.ended_at else "",
        *(f"{count:,}" for _, count in run.counts),
        f"{run.agents_failed:,}",
        one_line(run.holdup or "; ".join(run.problems)),
    ]


def _call_row(call: CallSummary) -> list[str]:
    tokens = call.usage.input_tokens + call.usage.output_tokens
    state = exit_words(call.exit_code) or call.state
    return [
        f"#{call.seq}",
        one_line(call.phase or "", 24),
        one_line(call.label, 48),
        state + (f" (attempt {call.attempts})" if call.attempts > 1 else ""),
        wording.duration(call.ended_at - call.started_at)
        if call.ended_at and call.started_at
        else "",
        f"{tokens:,}" if tokens else "",
        call.worker or "",
    ]


def _worker_row(worker: WorkerInfo) -> list[str]:
    slots = (f"{count:,} {queue.split('.')[1]}" for queue, count in worker.slots.items())
    return [
        worker.name,
        worker.version or "",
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
