"""The commands that look after schedules."""

from typing import Any

import click

from workflow_engine.cli import exits
from workflow_engine.cli.shared import (
    Flags,
    asynchronous,
    find_script,
    flags_of,
    json_option,
    new_engine,
    options_from,
)
from workflow_engine.cli.terminal import print_json, say, show
from workflow_engine.core.options import StartOptions
lazy from workflow_engine.api import Engine
lazy from workflow_engine.cli.views import print_schedule, print_schedules
lazy from workflow_engine.client.schedules import require_fleet
lazy from workflow_engine.core.schedules import ScheduleSummary

name_argument = click.argument("name")


_CHOICES: dict[str, dict[str, Any]] = {
    "cron": {"metavar": "EXPR", "help": "Such as '0 2 * * *'."},
    "tz": {"metavar": "ZONE", "help": "Of --cron, such as Europe/Berlin. At first, UTC."},
    "every": {"metavar": "INTERVAL", "help": "Such as 5s, 30m, 12h, 1d or 2w."},
    "overlap": {
        "type": click.Choice(["skip", "queue", "replace", "allow"]),
        "help": "What a fire does while an earlier run is going. At first, skip.",
    },
}


def _schedule_flags(command: Any) -> Any:
    for name, settings in reversed(_CHOICES.items()):
        command = click.option(f"--{name}", **settings)(command)
    return command


def _take_choices(flags: Flags) -> Flags:
    """Removes the schedule's own flags from those of its runs, and returns the ones given."""
    return {name: value for name in _CHOICES if (value := flags.pop(name)) is not None}


@click.group()
def schedule() -> None:
    """Run a script at set times, on the fleet at WFE_REDIS_URL."""


@schedule.command()
@name_argument
@click.argument("script")
@_schedule_flags
@flags_of(StartOptions, without=("key", "detach"))
@json_option
@asynchronous
async def add(name: str, script: str, as_json: bool, **flags: Any) -> None:
    """Check a script or a saved workflow, and store it as it is now."""
    choices = _take_choices(flags)
    engine = _fleet_engine(flags)
    text, path = find_script(engine, script)
    options = options_from(flags, engine.settings.limits, path)
    async with engine:
        _print(await engine.schedules.add(name, text, **choices, **options), as_json)
        if not await engine.store.fleet.workers():
            say("No worker is running, and nothing fires without one. Start `wfe worker`.")


@schedule.command()
@name_argument
@click.argument("script", required=False)
@_schedule_flags
@flags_of(StartOptions, without=("key", "detach", "dry_run", "pr", "cache"))
@click.option("--cache/--no-cache", default=None, help="Whether it reuses unchanged answers.")
@click.option("--pr/--no-pr", default=None, help="Whether its branch gets a pull request.")
@json_option
@asynchronous
async def update(name: str, script: str | None, as_json: bool, **flags: Any) -> None:
    """Change a schedule's script, times or options. The rest stays, and so does its history."""
    choices = _take_choices(flags)
    engine = _fleet_engine(flags)
    text, path = find_script(engine, script) if script else (None, None)
    # A switch that is left out reads as False, which would turn it off.
    given = {
        key: None if value is False and key not in ("pr", "cache", "batch") else value
        for key, value in flags.items()
    }
    options = options_from(given, engine.settings.limits, path)
    options["max_concurrent_agents"] = flags["max_concurrent_agents"]
    options["max_total_agents"] = flags["max_total_agents"]
    async with engine:
        _print(await engine.schedules.update(name, text, **choices, **options), as_json)


@schedule.command("list")
@json_option
@asynchronous
async def list_schedules(as_json: bool) -> None:
    """List schedules, with the next time and last fire of each."""
    async with _fleet_engine() as engine:
        schedules = await engine.schedules.list()
    print_json([each.to_json() for each in schedules]) if as_json else print_schedules(schedules)


@schedule.command("show")
@name_argument
@json_option
@asynchronous
async def show_schedule(name: str, as_json: bool) -> None:
    """Show a schedule's next times and history."""
    async with _fleet_engine() as engine:
        _print(await engine.schedules.get(name), as_json, with_history=True)


@schedule.command()
@name_argument
@json_option
@asynchronous
async def pause(name: str, as_json: bool) -> None:
    """Stop firing. A run that is going goes on."""
    async with _fleet_engine() as engine:
        _print(await engine.schedules.pause(name), as_json)


@schedule.command()
@name_argument
@json_option
@asynchronous
async def resume(name: str, as_json: bool) -> None:
    """Fire again from the next time, with no catch-up."""
    async with _fleet_engine() as engine:
        _print(await engine.schedules.resume(name), as_json)


@schedule.command()
@name_argument
@json_option
@asynchronous
async def trigger(name: str, as_json: bool) -> int:
    """Fire now, even if paused, and print the run's id. Exits with 1 if it is skipped or fails."""
    async with _fleet_engine() as engine:
        fire = await engine.schedules.trigger(name)
    if as_json:
        print_json(fire.to_json())
    elif fire.run_id:
        show(fire.run_id)
    else:
        say(f"{fire.status}: {fire.reason or 'it starts once a worker is up and no run is going'}")
    return exits.COMPLETED if fire.run_id or fire.status == "waiting" else exits.ERROR


@schedule.command()
@name_argument
@json_option
@asynchronous
async def remove(name: str, as_json: bool) -> None:
    """Delete a schedule and its history. Its runs and its branch stay."""
    async with _fleet_engine() as engine:
        await engine.schedules.remove(name)
    print_json({"removed": name}) if as_json else say(f"Removed {name}.")


def _fleet_engine(flags: Flags | None = None) -> Engine:
    """Refuses an embedded engine before it opens, which would start a Redis."""
    engine = new_engine(flags)
    require_fleet(engine.settings)
    return engine


def _print(summary: ScheduleSummary, as_json: bool, *, with_history: bool = False) -> None:
    print_json(summary.to_json()) if as_json else print_schedule(summary, with_history=with_history)


COMMANDS = [schedule]
