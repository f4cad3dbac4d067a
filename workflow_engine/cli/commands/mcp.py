"""The command that serves the tools for models."""

import signal
from typing import Any

import click

from workflow_engine.cli.commands.shared import terms_options, wait_for


@click.command()
@terms_options
def mcp(**flags: Any) -> None:
    """Serve the workflow tool to an MCP host, on stdin and stdout.

    These options hold for every run, and the model cannot widen them.
    """
    from workflow_engine.cli.terms import TermsFlags
    from workflow_engine.mcp.server import serve

    # Python's own handler would wait for the thread that reads stdin. Runs outlive us either way.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    terms = TermsFlags(**flags)
    wait_for(serve(terms.engine(), **terms.grant()))


COMMANDS = [mcp]
