"""This engine, on its default settings but for the number of slots.

Redis syncs every write, task events are on, each call is one Celery task, and the
workers are other processes than this client. Closing the fleet checks every run's ledger.
"""

import sys
from contextlib import asynccontextmanager, suppress

from benchmarks.contenders import SLOTS, agents
from benchmarks.contenders.processes import ROOT
from benchmarks.contenders.scripts import META, SCRIPTS
from tests.support.fleet import Fleet
from tests.support.lab import mock_settings
from tests.support.model_server import MockModel
from tests.support.nodes import redis_program

WORKER = [sys.executable, "-m", "benchmarks.contenders.wfe_worker"]


class Wfe:
    def __init__(self, fleet, engine, model=None):
        self.fleet, self.engine, self.model = fleet, engine, model

    async def run(self, program, size):
        script, provider = SCRIPTS[program]
        self.latest = run = await self.engine.start(
            script, meta=META, args=size, subagent_provider=provider, workspace="none"
        )
        result = await run.result()
        assert result.stop_reason == "completed", result
        return result.value

    async def owner(self):
        with suppress(KeyError):  # The job names no worker until one has claimed it.
            return self.fleet.owner_of(self.latest)


async def install():
    return redis_program()


def start_fleet(folder, roles, slots=SLOTS, settings=""):
    fleet = Fleet(folder, settings)
    workers = [
        fleet.new_worker(role, slots, command=WORKER, PYTHONPATH=str(ROOT)) for role in roles
    ]
    for worker in [worker.spawn() for worker in workers]:
        worker.ready()
    return fleet


@asynccontextmanager
async def serve(folder):
    """The README's fleet: two workers, each with both roles."""
    with start_fleet(folder, ["all", "all"]) as fleet:
        async with fleet.engine() as engine:
            yield Wfe(fleet, engine)


serve_pair = serve


@asynccontextmanager
async def serve_agents(folder):
    with MockModel() as model:
        settings = f'tools = ["{agents.__name__}:look_up"]\n{mock_settings(model)}'
        with start_fleet(folder, ["all", "all"], settings=settings) as fleet:
            async with fleet.engine() as engine:
                yield Wfe(fleet, engine, model)
