"""The package's entry, and the one place where the client meets the embedded host."""

from pathlib import Path
from typing import Any, Unpack

from workflow_engine.client.engine import BaseEngine
from workflow_engine.client.host import FleetHost
from workflow_engine.client.run import Run
from workflow_engine.core.events import Event
from workflow_engine.core.options import StartOptions, check_options
from workflow_engine.core.results import RunResult
from workflow_engine.embedded.host import EmbeddedHost
from workflow_engine.machine.blocking import run_blocking
from workflow_engine.machine.config import load_settings

__all__ = ["Engine", "Event", "Run", "RunResult", "run"]


class Engine(BaseEngine):
    """Uses the fleet at WFE_REDIS_URL, or else starts a Redis and a worker of its own.

    Keywords are settings or limits by name, and override the variables and wfe.toml.
    """

    def __init__(self, **overrides: Any) -> None:
        settings = load_settings(**overrides)
        url = settings.redis_url
        super().__init__(settings, FleetHost(settings, url) if url else EmbeddedHost(settings))


def run(
    script: str | Path | None = None,
    *,
    workflow: str | None = None,
    **options: Unpack[StartOptions],
) -> RunResult:
    """Runs a script to its end, as `Engine.start` would. Ctrl-C cancels it.

    As on the command line, the two caps may be higher than the configured ones.
    """

    async def start_and_wait() -> RunResult:
        checked = check_options(options)
        engine = Engine(
            max_total_agents=checked.get("max_total_agents"),
            max_concurrent_agents=checked.get("max_concurrent_agents"),
        )
        async with engine, await engine.start(script, workflow=workflow, **checked) as started:
            return await started.result()

    return run_blocking(start_and_wait())
