"""The command that serves the HTTP API and the pages."""

from typing import Any

import click

from workflow_engine.cli.commands.shared import file_type, wait_for


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8377, show_default=True)
@click.option("--token-file", type=file_type, help="Holds the token. By default, a new one.")
@click.option("--no-token", is_flag=True, help="Let in every user of this machine.")
@click.option("--flower-url", metavar="URL", help="Link runs and calls to their Celery tasks.")
@click.option("--provider", help="Who runs the subagents: model, echo, …")
@click.option("--model", help="An alias, vendor:model, or local.")
@click.option("--force-model", metavar="MODEL", help="Send every call to this model.")
@click.option("--workspace", metavar="W", help="A folder, a git URL[#REF], or none.")
@click.option("--allow", metavar="write,shell", default="", help="Beyond reading.")
@click.option("--pool", help="The workers that serve the calls.")
@click.option("--budget", type=click.IntRange(1), metavar="TOKENS", help="Of output, for each run.")
@click.option("--max-cost", type=click.FloatRange(0, min_open=True), metavar="USD")
@click.option("--max-concurrent-agents", type=click.IntRange(0), metavar="N")
@click.option("--max-total-agents", type=click.IntRange(1), metavar="N")
def serve(**flags: Any) -> None:
    """Serve the HTTP API and the run pages. Ctrl-C leaves runs going.

    The flags from --provider on hold for every run that is started or resumed here.
    """
    from workflow_engine.web import server

    wait_for(server.serve(server.Flags(**flags), announce=click.echo))


COMMANDS: list[click.Command] = [serve]
