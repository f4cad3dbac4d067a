"""The commands that serve the engine to models and over HTTP."""

import signal
from typing import Any, cast

import click

from workflow_engine.cli.shared import (
    asynchronous,
    file_type,
    flags_of,
    new_engine,
    options_from,
)
from workflow_engine.core.options import RunDefaults
lazy from workflow_engine.mcp import server as mcp_server
lazy from workflow_engine.mcp.tools import WorkflowTools
lazy from workflow_engine.web import server as web_server


@click.command()
@flags_of(RunDefaults)
@click.option(
    "--max-wait",
    type=float,
    default=45,
    show_default=True,
    metavar="SECONDS",
    help="How long a tool call waits before it returns the id of a run that goes on.",
)
@asynchronous
async def mcp(max_wait: float, **flags: Any) -> None:
    """Serve the workflow tool to an MCP host, on stdin and stdout.

    These options hold for every run, and the model cannot widen them.
    """
    # Python's own handler would wait for the thread that reads stdin. Runs outlive us either way.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    engine = new_engine(flags)
    defaults = cast(RunDefaults, options_from(flags, engine.settings.limits))
    await mcp_server.serve(engine, WorkflowTools(engine, max_wait=max_wait, **defaults))


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8377, show_default=True)
@click.option("--token-file", type=file_type, help="Holds the token. By default, this user's own.")
@click.option("--no-token", is_flag=True, help="Let in every user of this machine.")
@click.option("--flower-url", metavar="URL", help="Link runs and calls to their Celery tasks.")
@flags_of(RunDefaults)
@asynchronous
async def serve(**flags: Any) -> None:
    """Serve the HTTP API and the run pages. Ctrl-C leaves runs going.

    The flags from --provider on hold for every run that is started or resumed here.
    """
    own = web_server.ServerFlags(
        **{name: flags.pop(name) for name in web_server.ServerFlags.__annotations__}
    )
    settings = new_engine(flags).settings
    await web_server.serve(own, settings, options_from(flags, settings.limits), announce=click.echo)


COMMANDS = [mcp, serve]
