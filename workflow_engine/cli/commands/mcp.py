"""The command that serves the tools for models."""

import signal
from typing import Any

import click

from workflow_engine.cli.commands.shared import wait_for


@click.command()
@click.option("--provider", "subagent_provider", help="Who runs the subagents: model, echo, …")
@click.option("--model", help="An alias, vendor:model, or local.")
@click.option("--force-model", metavar="MODEL", help="Send every call to this model.")
@click.option("--workspace", metavar="W", help="A folder, a git URL[#REF], or none.")
@click.option("--branch", help="Go on from this branch, and fast-forward it.")
@click.option(
    "--allow", default="", metavar="write,shell", help="What agents may do beyond reading."
)
@click.option("--pool", help="The workers that serve the calls.")
@click.option("--budget", type=click.IntRange(1), metavar="TOKENS", help="Of output, for each run.")
@click.option("--max-cost", type=click.FloatRange(0, min_open=True), metavar="USD")
@click.option("--max-concurrent-agents", type=click.IntRange(0), metavar="N")
@click.option("--max-total-agents", type=click.IntRange(1), metavar="N")
def mcp(max_concurrent_agents: int | None, max_total_agents: int | None, **grant: Any) -> None:
    """Serve the workflow tool to an MCP host, on stdin and stdout.

    These options hold for every run, and the model cannot widen them.
    """
    from workflow_engine.api import Engine
    from workflow_engine.mcp.server import serve

    # Python's own handler would wait for the thread that reads stdin. Runs outlive us either way.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    grant["allow"] = grant["allow"].replace(",", " ").split()
    engine = Engine(max_concurrent_agents=max_concurrent_agents, max_total_agents=max_total_agents)
    wait_for(serve(engine, **grant))


COMMANDS = [mcp]
