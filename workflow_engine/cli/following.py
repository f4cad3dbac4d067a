"""Following a run to its result: `wfe watch`, `wfe result`, and the rest of `wfe run`."""

import asyncio
import sys

from workflow_engine.api import Engine, Run, RunResult
from workflow_engine.cli import exits, wording
from workflow_engine.cli.terminal import flush, print_json, print_value, say
from workflow_engine.client.reports import holdups
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.events import End

_HOLDUP_SECONDS = 3


async def watch(run_id: str, as_json: bool) -> int:
    async with Engine() as engine:
        return await follow(engine, await engine.attach(run_id), as_json)


async def result(run_id: str, wait: bool, as_json: bool) -> int:
    async with Engine() as engine:
        run = await engine.attach(run_id)
        if not wait and not (summary := await run.status()).settled:
            raise invalid_argument(f"run {run_id} is still {summary.status}; add --wait")
        return _conclude(await run.result(), as_json)


async def follow(engine: Engine, run: Run, as_json: bool) -> int:
    explaining = asyncio.create_task(_explain_holdups(engine, run))
    try:
        await _show_progress(run)
    finally:
        explaining.cancel()
    return _conclude(await run.result(), as_json)


async def _show_progress(run: Run) -> None:
    if sys.stderr.isatty():
        from workflow_engine.cli.live import show_live

        await show_live(run)
    else:
        async for event in run.events():
            if not isinstance(event, End):
                say(wording.event_line(event))


async def _explain_holdups(engine: Engine, run: Run) -> None:
    said: list[str] = []
    while True:
        await asyncio.sleep(_HOLDUP_SECONDS)
        reasons = await holdups(engine, run.id)
        for reason in reasons:
            if reason not in said:
                say(f"waiting: {reason}")
        said = reasons


def _conclude(result: RunResult, as_json: bool) -> int:
    if as_json:
        print_json(result.to_json())
    elif result.stop_reason == "completed":
        print_value(result.value)
    flush()
    say(wording.ending(result, result.stop_reason))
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
