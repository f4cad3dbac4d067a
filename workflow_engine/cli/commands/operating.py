"""Commands that look after runs and settings."""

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
def trust() -> None:
    """Allow this folder's wfe.toml, as it is now, to set anything."""
    from workflow_engine.cli import operating

    operating.trust_settings()


COMMANDS = [cancel, prune, trust]
