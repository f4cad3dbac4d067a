"""Commands that look after schedules."""

from typing import Any

import click

from workflow_engine.cli.commands.shared import json_option, run_options, wait_for

name_argument = click.argument("name")


@click.group()
def schedule() -> None:
    """Run a script at set times, on the fleet at WFE_REDIS_URL."""


@schedule.command()
@name_argument
@click.argument("script")
@click.option("--cron", metavar="EXPR", help="Such as '0 2 * * *'.")
@click.option("--tz", metavar="ZONE", help="Of --cron, such as Europe/Berlin. By default, UTC.")
@click.option("--every", metavar="INTERVAL", help="Such as 5s, 30m, 12h, 1d or 2w.")
@click.option(
    "--overlap",
    type=click.Choice(["skip", "queue", "replace", "allow"]),
    default="skip",
    show_default=True,
    help="What a fire does while an earlier run is going.",
)
@click.option("--webhook", metavar="NAME", help="Post failures to the workers' WFE_WEBHOOK_<NAME>.")
@run_options
def add(name: str, script: str, **flags: Any) -> int | None:
    """Check a script or a saved workflow, and store it as it is now."""
    from workflow_engine.cli import schedules, starting

    choices = {key: flags.pop(key) for key in ("cron", "tz", "every", "overlap", "webhook")}
    run_flags = starting.Flags(key=None, detach=False, **flags)
    return wait_for(schedules.add(name, script, choices, run_flags))


add.params = [param for param in add.params if param.name not in ("key", "detach")]


@schedule.command("list")
@json_option
def list_schedules(as_json: bool) -> int | None:
    """List schedules, with the next time and last fire of each."""
    from workflow_engine.cli import schedules

    return wait_for(schedules.list_schedules(as_json))


@schedule.command()
@name_argument
@json_option
def show(name: str, as_json: bool) -> int | None:
    """Show a schedule's next times and history."""
    from workflow_engine.cli import schedules

    return wait_for(schedules.show_schedule(name, as_json))


@schedule.command()
@name_argument
@json_option
def pause(name: str, as_json: bool) -> int | None:
    """Stop firing. A run that is going goes on."""
    from workflow_engine.cli import schedules

    return wait_for(schedules.pause(name, as_json))


@schedule.command()
@name_argument
@json_option
def resume(name: str, as_json: bool) -> int | None:
    """Fire again from the next time, with no catch-up."""
    from workflow_engine.cli import schedules

    return wait_for(schedules.resume(name, as_json))


@schedule.command()
@name_argument
@json_option
def trigger(name: str, as_json: bool) -> int | None:
    """Fire now, even if paused, and print the run's id. Exits with 1 if it is skipped or fails."""
    from workflow_engine.cli import schedules

    return wait_for(schedules.trigger(name, as_json))


@schedule.command()
@name_argument
@json_option
def remove(name: str, as_json: bool) -> int | None:
    """Delete a schedule and its history. Its runs and its branch stay."""
    from workflow_engine.cli import schedules

    return wait_for(schedules.remove(name, as_json))


COMMANDS = [schedule]
