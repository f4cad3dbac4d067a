"""Temporal's dev server, tuned. The worker's half of the tuning is in `temporal_worker`."""

import asyncio
import json
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from uuid import uuid4

from temporalio.client import Client

from benchmarks.contenders import temporal_worker
from benchmarks.contenders.processes import install_from_conda, python_node
from tests.support.model_server import MockModel
from tests.support.nodes import Node, free_port

PAIR = ("first", "second")
RATE_LIMITS = [
    "frontend.rps",
    "frontend.namespaceRPS",
    "frontend.persistenceMaxQPS",
    "history.rps",
    "history.persistenceMaxQPS",
    # At their default of 20 a second, every step of a workflow waits 50 ms.
    "history.transferProcessorMaxPollRPS",
    "history.timerProcessorMaxPollRPS",
    "history.visibilityProcessorMaxPollRPS",
    "matching.rps",
    "matching.persistenceMaxQPS",
    "admin.matchingNamespaceToPartitionDispatchRate",
    "admin.matchingNamespaceTaskqueueToPartitionDispatchRate",
]
SETTINGS = dict.fromkeys(RATE_LIMITS, 100_000) | {
    "system.enableActivityEagerExecution": True,
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
    "frontend.enableServerVersionCheck": False,
}


class Server(Node):
    def __init__(self, program, folder):
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        options = (
            f"--headless --ip 127.0.0.1 --port {port} --db-filename temporal.db"
            " --sqlite-pragma journal_mode=WAL --sqlite-pragma synchronous=NORMAL"
        ).split()
        for key, value in SETTINGS.items():
            options += ["--dynamic-config-value", f"{key}={json.dumps(value)}"]
        super().__init__([program, "server", "start-dev", *options], folder, {"HOME": str(folder)})

    def is_ready(self):
        return "Server:" in self.logs()


class Temporal:
    def __init__(self, client, workers):
        self.client, self.workers = client, workers

    async def run(self, program, size):
        self.latest = run = await self.client.start_workflow(
            program,
            size,
            id=uuid4().hex,
            task_queue=temporal_worker.QUEUE,
            # Or a kill during a workflow task would cost it the default of 10 s.
            task_timeout=timedelta(seconds=1) if program == "stamps" else None,
        )
        return await run.result()

    async def owner(self):
        for event in reversed((await self.latest.fetch_history()).events):
            if name := event.workflow_task_completed_event_attributes.identity:
                return self.workers[name]
        return None


class TemporalAgents:
    """Each agent is a workflow, since all their turns would not fit in the history of one."""

    def __init__(self, client, model):
        self.client, self.model = client, model

    async def run(self, program, tasks):
        start = partial(self.client.execute_workflow, "agent", task_queue=temporal_worker.QUEUE)
        return await asyncio.gather(*(start(task, id=uuid4().hex) for task in tasks))


async def install():
    return await install_from_conda("temporal", "temporalio-cli=1.7")


async def start(folder, module, names, option):
    """Returns a client, and the workers by name."""
    server = Server(await install(), folder / "server").start()
    workers = {
        name: python_node(folder / name, module, server.address, name, option).spawn()
        for name in names
    }
    for worker in workers.values():
        worker.ready()
    return await Client.connect(server.address), workers


@asynccontextmanager
async def serve(folder, names=("only",), mode="steady"):
    """One worker by default, because an eager activity runs where its workflow does."""
    yield Temporal(*await start(folder, temporal_worker.__name__, names, mode))


serve_pair = partial(serve, names=PAIR, mode="recovering")


@asynccontextmanager
async def serve_agents(folder):
    """Two workers, because pydantic-ai keeps one of them busier than the server."""
    with MockModel() as model:
        client, _ = await start(folder, f"{__name__}_agents", PAIR, model.base_url)
        yield TemporalAgents(client, model)
