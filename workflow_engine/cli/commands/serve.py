"""The command that serves the HTTP API and the pages."""

from typing import Any

import click

from workflow_engine.cli.commands.shared import file_type, terms_options, wait_for


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8377, show_default=True)
@click.option("--token-file", type=file_type, help="Holds the token. By default, a new one.")
@click.option("--no-token", is_flag=True, help="Let in every user of this machine.")
@click.option("--flower-url", metavar="URL", help="Link runs and calls to their Celery tasks.")
@terms_options
def serve(**flags: Any) -> None:
    """Serve the HTTP API and the run pages. Ctrl-C leaves runs going.

    The flags from --provider on hold for every run that is started or resumed here.
    """
    from workflow_engine.cli.terms import TermsFlags
    from workflow_engine.web import server

    own = {
        name: flags.pop(name) for name in ("host", "port", "token_file", "no_token", "flower_url")
    }
    terms = TermsFlags(**flags)
    limits = terms.engine().settings.limits
    wait_for(server.serve(server.ServerFlags(**own), limits, terms.grant(), announce=click.echo))


COMMANDS: list[click.Command] = [serve]
