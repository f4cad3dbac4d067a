"""The commands that run and watch a fleet."""

from typing import Any

import click

from workflow_engine.cli.interrupts import raise_at_ctrl_c
from workflow_engine.cli.shared import (
    asynchronous,
    json_option,
    new_engine,
)
from workflow_engine.cli.terminal import print_json, say
lazy from workflow_engine.cli.views import print_fleet
lazy from workflow_engine.client.reports import report_fleet
lazy from workflow_engine.embedded.fleet_redis import become_redis
lazy from workflow_engine.machine.config import load_settings
lazy from workflow_engine.store.store import check_store
lazy from workflow_engine.worker.app import create_app, run_worker
lazy from workflow_engine.worker.flower import run_flower


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="[--OPTION VALUE]...", nargs=-1, type=click.UNPROCESSED)
def redis(words: tuple[str, ...]) -> None:
    """Run a durable Redis with the address and password of WFE_REDIS_URL.

    It takes Redis's options, such as --bind 0.0.0.0.
    """
    become_redis(load_settings(), words)


@click.command()
@click.option("--role", type=click.Choice(["runs", "agents", "all"]), default="all")
@click.option(
    "--concurrency",
    type=click.IntRange(1),
    metavar="N",
    help="Calls at once (32), or with --role runs, runs at once (1000).",
)
@click.option("--pool", default="default", help="Serve only the calls sent to this pool.")
def worker(role: Any, concurrency: int | None, pool: str) -> int:
    """Serve the fleet at WFE_REDIS_URL. SIGTERM hands its work over."""
    settings = load_settings()
    app = create_app(settings, role, pool)
    check_store(str(settings.redis_url))  # inside Celery, a refusal would be a traceback
    return run_worker(app, role, concurrency)


@click.command()
@json_option
@asynchronous
async def workers(as_json: bool) -> None:
    """List the live workers, and what each queue holds."""
    async with new_engine() as engine:
        report = await report_fleet(engine)
    print_json(report.to_json()) if as_json else print_fleet(report)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="[--OPTION=VALUE]...", nargs=-1, type=click.UNPROCESSED)
def flower(words: tuple[str, ...]) -> None:
    """Watch the fleet at WFE_REDIS_URL in Flower, at http://127.0.0.1:5555.

    It takes Flower's options, such as --port=5556, and their FLOWER_* variables.
    You can revoke tasks from its pages. Its API, and any --address
    beyond loopback, need FLOWER_BASIC_AUTH=USER:PASSWORD.
    """

    def announce(text: str) -> None:
        raise_at_ctrl_c()  # Flower has loaded, and now has something to clean up.
        say(text)

    run_flower(load_settings(), words, announce)


COMMANDS = [redis, worker, workers, flower]
