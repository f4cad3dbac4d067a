"""`wfe schedule`."""

from typing import Any

from workflow_engine.api import Engine
from workflow_engine.cli import exits, wording
from workflow_engine.cli.starting import Flags
from workflow_engine.cli.terminal import one_line, print_json, print_table, say, show
from workflow_engine.client.catalog import Catalog
from workflow_engine.client.schedules import require_fleet
from workflow_engine.core.schedules import Occurrence, ScheduleSummary


async def add(name: str, script_name: str, choices: dict[str, Any], flags: Flags) -> None:
    engine = _on_fleet(flags.engine())
    script, path = Catalog(engine.settings.limits).find(script_name)
    options = flags.options(engine.settings.limits, path)
    async with engine:
        _print(await engine.schedules.add(name, script, **choices, **options), flags.as_json)
        if not await engine.store.fleet.workers():
            say("No worker is running, and nothing fires without one. Start `wfe worker`.")


async def list_schedules(as_json: bool) -> None:
    async with _on_fleet(Engine()) as engine:
        schedules = await engine.schedules.list()
    if as_json:
        print_json([schedule.to_json() for schedule in schedules])
    elif schedules:
        heading = ["NAME", "WORKFLOW", "WHEN", "OVERLAP", "NEXT", "LAST"]
        print_table([heading, *map(_schedule_row, schedules)])
    else:
        say("No schedules yet. Add one with `wfe schedule add`.")


async def show_schedule(name: str, as_json: bool) -> None:
    async with _on_fleet(Engine()) as engine:
        schedule = await engine.schedules.get(name)
    _print(schedule, as_json)
    if schedule.fires and not as_json:
        show("")
        print_table([["TIME", "CAUSE", "STATUS", "RUN", "NOTE"], *map(_fire_row, schedule.fires)])


async def pause(name: str, as_json: bool) -> None:
    async with _on_fleet(Engine()) as engine:
        _print(await engine.schedules.pause(name), as_json)


async def resume(name: str, as_json: bool) -> None:
    async with _on_fleet(Engine()) as engine:
        _print(await engine.schedules.resume(name), as_json)


async def trigger(name: str, as_json: bool) -> int:
    async with _on_fleet(Engine()) as engine:
        fire = await engine.schedules.trigger(name)
    if as_json:
        print_json(fire.to_json())
    elif fire.run_id:
        show(fire.run_id)
    else:
        say(f"{fire.status}: {fire.reason or 'it starts once a worker is up and no run is going'}")
    return exits.COMPLETED if fire.run_id or fire.status == "waiting" else exits.ERROR


async def remove(name: str, as_json: bool) -> None:
    async with _on_fleet(Engine()) as engine:
        await engine.schedules.remove(name)
    print_json({"removed": name}) if as_json else say(f"Removed {name}.")


def _on_fleet(engine: Engine) -> Engine:
    """Asked before it opens, which would start an embedded Redis."""
    require_fleet(engine.settings)
    return engine


def _print(schedule: ScheduleSummary, as_json: bool) -> None:
    if as_json:
        print_json(schedule.to_json())
        return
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
    notes = [one_line(fire.reason or "", 400), fire.webhook and f"(webhook {fire.webhook})"]
    note = " ".join(filter(None, notes))
    return [wording.moment(fire.time), fire.cause, fire.status, fire.run_id or "", note]
