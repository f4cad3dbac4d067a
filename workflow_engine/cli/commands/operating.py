"""Commands that look after runs and workers."""

from typing import Any

import click

from workflow_engine.cli.commands.shared import (
    json_option,
    run_id_argument,
    wait_for,
)


@click.command()
@run_id_argument
@click.option("--reason", default="by `wfe cancel`")
@json_option
def cancel(run_id: str, reason: str, as_json: bool) -> int | None:
    """Cancel a run, on every machine."""
    from workflow_engine.cli import operating

    return wait_for(operating.cancel(run_id, reason, as_json))


@click.command()
@click.argument("run_ids", metavar="[RUN]...", nargs=-1)
@click.option("--older-than", metavar="AGE", help="Such as 30d, 12h or 0s, since a run ended.")
@json_option
def prune(run_ids: tuple[str, ...], older_than: str | None, as_json: bool) -> int | None:
    """Delete runs that have ended."""
    from workflow_engine.cli import operating

    return wait_for(operating.prune(run_ids, older_than, as_json))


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
    from workflow_engine.cli import serving

    return serving.worker(role, concurrency, pool)


@click.command()
@json_option
def workers(as_json: bool) -> int | None:
    """List the live workers, and what each queue holds."""
    from workflow_engine.cli import operating

    return wait_for(operating.workers(as_json))


@click.command()
def trust() -> None:
    """Allow this folder's wfe.toml, as it is now, to set anything."""
    from workflow_engine.cli import operating

    operating.trust_settings()


COMMANDS = [cancel, prune, worker, workers, trust]
