"""`wfe cancel`, `wfe prune`, `wfe workers` and `wfe trust`."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from workflow_engine.api import Engine
from workflow_engine.cli import wording
from workflow_engine.cli.terminal import one_line, print_json, print_table, say, show
from workflow_engine.client.reports import report_fleet
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.timing import seconds_in
from workflow_engine.core.workers import WorkerInfo
from workflow_engine.machine.config import FILE_NAME, trust
from workflow_engine.machine.files import read_text


async def cancel(run_id: str, reason: str, as_json: bool) -> None:
    async with Engine() as engine:
        run = await engine.attach(run_id)
        await run.cancel(reason)
        await run.dispose()
        summary = await run.status()
    if as_json:
        print_json(summary.to_json())
    else:
        say(wording.ending(summary, summary.status))


async def prune(run_ids: Sequence[str], older_than: str | None, as_json: bool) -> None:
    if not run_ids and older_than is None:
        raise invalid_argument("say what to delete: runs by id, or an age, as in --older-than 30d")
    age = None if older_than is None else timedelta(seconds=seconds_in(older_than))
    async with Engine() as engine:
        for run_id in run_ids:
            await engine.delete(run_id)
        deleted = [*run_ids, *([] if age is None else await engine.prune(age))]
    if as_json:
        print_json({"deleted": deleted})
    else:
        say(f"Deleted {wording.count(len(deleted), 'run')}.")


async def workers(as_json: bool) -> None:
    async with Engine() as engine:
        report = await report_fleet(engine)
    if as_json:
        print_json(report.to_json())
        return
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


def trust_settings() -> None:
    path = Path(FILE_NAME).absolute()
    trust(path, read_text(path, "settings file"))
    say(f"{path} is trusted until it changes.")


def _worker_row(worker: WorkerInfo) -> list[str]:
    slots = (f"{count:,} {queue.split('.')[1]}" for queue, count in worker.slots.items())
    able = worker.capabilities
    return [
        worker.name,
        worker.pool,
        ", ".join(slots),
        ",".join(able.allow),
        ", ".join(able.providers),
    ]
