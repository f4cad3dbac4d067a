"""The command that serves the tools for models."""

import signal
from typing import Any

import click

from workflow_engine.cli.commands.shared import terms_options, wait_for


@click.command()
@terms_options
@click.option(
    "--max-wait",
    type=float,
    default=45,
    show_default=True,
    metavar="SECONDS",
    help="How long a tool call waits before it returns the id of a run that goes on.",
)
def mcp(max_wait: float, **flags: Any) -> None:
    """Serve the workflow tool to an MCP host, on stdin and stdout.

    These options hold for every run, and the model cannot widen them.
    """
    from workflow_engine.cli.terms import TermsFlags
    from workflow_engine.mcp.server import serve
    from workflow_engine.mcp.tools import WorkflowTools

    # Python's own handler would wait for the thread that reads stdin. Runs outlive us either way.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    terms = TermsFlags(**flags)
    engine = terms.engine()
    wait_for(serve(engine, WorkflowTools(engine, max_wait=max_wait, **terms.grant())))


COMMANDS = [mcp]
