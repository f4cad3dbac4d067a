"""Shows a run's progress, and then its result."""

import asyncio
import signal
import sys

from workflow_engine.api import Engine, Run, RunResult
from workflow_engine.cli import exits, wording
from workflow_engine.cli.repositories import repository_table
from workflow_engine.cli.terminal import flush, one_line, print_json, print_value, say
from workflow_engine.cli.waiting import Attendant
from workflow_engine.client.progress import CallSummary
from workflow_engine.client.reports import report_run
from workflow_engine.core.events import End
from workflow_engine.core.results import Usage
lazy from workflow_engine.cli.live import show_live


async def follow_own_run(engine: Engine, run: Run, as_json: bool, *, is_dry_run: bool) -> int:
    """Follows a run that this command started, and lets Ctrl-C cancel it."""

    def cancel() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        say("Cancelling. Press Ctrl-C again to leave without waiting.")
        run.cancel("by Ctrl-C")

    async with run:
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, cancel)
        exit_code = await follow(run, as_json)
    if is_dry_run:
        report = await report_run(engine, run.id)
        for phase in report.by_phase:
            say(f"  {one_line(phase.name)}: {wording.count(phase.calls, 'call')}")
        if report.resumed_from:
            say(_resume_plan(report.calls))
    return exit_code


def _resume_plan(calls: list[CallSummary]) -> str:
    """Says "at most", since a dry run must assume that each call which may edit does so."""
    reused = [call for call in calls if call.reused]
    usage = str(Usage.total(call.usage for call in reused))
    worth = usage and f" ({usage})"
    continued = sum(bool(call.continued) for call in calls)
    return (
        f"A resume would reuse {wording.count(len(reused), 'call')}{worth}, "
        f"and pay for at most {len(calls) - len(reused):,} of those seen here"
        + (f", of which {continued:,} would go on from saved turns." if continued else ".")
    )


async def follow(run: Run, as_json: bool) -> int:
    attendant = Attendant(run)
    attending = asyncio.create_task(attendant.attend())
    try:
        await _show_progress(run, attendant)
    finally:
        attending.cancel()
    return await conclude(run, as_json)


async def _show_progress(run: Run, attendant: Attendant) -> None:
    if sys.stderr.isatty():
        await show_live(run, lambda: attendant.is_prompting)
    else:
        async for event in run.events():
            if not isinstance(event, End):
                say(wording.event_line(event))


async def conclude(run: Run, as_json: bool) -> int:
    result = await run.result()
    if as_json:
        print_json(result.to_json())
    elif result.stop_reason == "completed":
        print_value(result.value)
    flush()
    if result.repositories:
        say(repository_table(await run.children()))
    say(wording.ending(result, result.stop_reason))
    if unstarted := result.agents_unstarted:
        say(f"{result.agents_started - unstarted:,} of the agents began; {unstarted:,} never did.")
    if result.commands_failed:
        say(f"{wording.count(result.commands_failed, 'command')} exited with an error.")
    exit_code = _exit_code(result)
    if exit_code != exits.COMPLETED and result.agents_started and not result.dry_run:
        say(f"Details: wfe show {result.run_id}")
        say(f"To redo only what is missing: wfe resume {result.run_id}")
    return exit_code


def _exit_code(result: RunResult) -> int:
    if result.stop_reason != "completed":
        return exits.CANCELLED if result.stop_reason == "cancelled" else exits.ERROR
    is_partial = (
        result.agents_failed or result.items_dropped or (result.changes and result.changes.problem)
    )
    return exits.COMPLETED_IN_PART if is_partial else exits.COMPLETED
