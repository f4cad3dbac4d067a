"""`wfe list`, `wfe show` and `wfe events`."""

import json

from workflow_engine.api import Engine
from workflow_engine.cli import wording
from workflow_engine.cli.terminal import one_line, print_json, print_table, say, show
from workflow_engine.client.reports import CallSummary, holdups, report_call, report_run
from workflow_engine.core.results import RunSummary


async def events(run_id: str, as_json: bool) -> None:
    async with Engine() as engine:
        run = await engine.attach(run_id)
        async for event in run.events(follow=False):
            if as_json:
                print_json(event.to_json())
            else:
                show(f"{wording.moment(event.time)}  {wording.event_line(event)}")


async def list_runs(limit: int, as_json: bool) -> None:
    runs: list[RunSummary] = []
    async with Engine() as engine:
        async for run in engine.runs():
            if len(runs) == limit > 0:
                say(f"These are the newest {limit}; --limit 0 lists all.")
                break
            runs.append(run)
    if as_json:
        print_json([run.to_json() for run in runs])
    elif runs:
        heading = ["RUN", "NAME", "STATUS", "STARTED", "TOOK", "AGENTS", "FAILED"]
        print_table([heading, *map(_run_row, runs)])
    else:
        say("No runs yet. Start one with `wfe run SCRIPT`.")


async def show_run(run_id: str, as_json: bool) -> None:
    async with Engine() as engine:
        report = await report_run(engine, run_id)
        for reason in await holdups(engine, run_id):
            say(f"waiting: {reason}")
    if as_json:
        print_json(report.to_json())
        return
    origin = f", resumed from {report.resumed_from}" if report.resumed_from else ""
    show(f"{one_line(report.name)}: run {run_id}, {wording.moment(report.started_at)}{origin}")
    show(wording.workspace_line(report))
    show(wording.ending(report, report.status))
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


async def show_call(run_id: str, seq: int, as_json: bool) -> None:
    async with Engine() as engine:
        report = await report_call(engine, run_id, seq)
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


def _run_row(run: RunSummary) -> list[str]:
    return [
        run.run_id,
        one_line(run.name, 40),
        run.status + (" (dry run)" if run.dry_run else ""),
        wording.moment(run.started_at),
        wording.duration(run.ended_at - run.started_at) if run.ended_at else "",
        str(run.agents_started),
        str(run.agents_failed),
    ]


def _call_row(call: CallSummary) -> list[str]:
    outcome = "reused" if call.reused else call.outcome or "running"
    tokens = call.usage.input_tokens + call.usage.output_tokens
    return [
        f"#{call.seq}",
        one_line(call.phase or "", 24),
        one_line(call.label, 48),
        outcome + (f" (attempt {call.attempts})" if call.attempts > 1 else ""),
        wording.duration(call.ended_at - call.started_at) if call.ended_at else "",
        f"{tokens:,}" if tokens else "",
        call.worker,
    ]
