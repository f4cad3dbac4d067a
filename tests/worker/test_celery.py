"""The engine as Celery sees it, with pytest-celery's nodes as local processes."""

import asyncio
import sys
from pathlib import Path

import pytest
from pytest_celery import CeleryTestBroker, CeleryTestWorker, CeleryWorkerCluster

from tests.support.waiting import events_of

ROOT = Path(__file__).parents[2]


class LocalContainer:
    """Stands where pytest-celery expects a Docker container."""

    def __init__(self, node, url=None):
        self.node = node
        self.name = node.folder.name
        self.celeryconfig = {"url": url, "host_url": url}
        self.logs = node.logs
        self.ready = node.is_ready

    @property
    def status(self):
        return "running" if self.node.is_running else "exited"

    def kill(self, signal):
        self.node.kill()

    def reload(self):
        """The status is always fresh."""


@pytest.fixture
def celery_broker(fleet):
    return CeleryTestBroker(LocalContainer(fleet.redis, fleet.redis.url))


@pytest.fixture
def celery_backend_cluster():
    return None


@pytest.fixture
def celery_worker_cluster(fleet, celery_setup_app):
    """One worker for runs and two for agents, from the deployable entry points."""
    nodes = [
        fleet.new_worker(
            *f"-A workers.{role} worker -c 2 -l debug -n {name}@test".split(),
            command=[sys.executable, "-m", "celery"],
            PYTHONPATH=str(ROOT),
        ).spawn()
        for role, name in [("runs", "runs"), ("agents", "one"), ("agents", "two")]
    ]
    workers = [CeleryTestWorker(LocalContainer(node.ready()), celery_setup_app) for node in nodes]
    return CeleryWorkerCluster(*workers)


FOUR_GATES = "return await parallel([...'abcd'].map(name => () => gated(name)))"


async def test_one_runs_calls_are_served_by_two_worker_processes(celery_setup, gates, start_gated):
    run = await start_gated(FOUR_GATES)
    await gates.reached(*"abcd")
    starts = await events_of(run, "agent-start")

    active = celery_setup.app.control.inspect(limit=3, timeout=30).active()
    tasks = {name: {task["id"] for task in tasks} for name, tasks in active.items()}
    gates.open()

    assert (await run.result()).value == list("abcd")
    assert tasks["runs@test"] == {run.id}
    for name in ("one@test", "two@test"):
        assert tasks[name] == {start.child_id for start in starts if start.worker == name}
        assert len(tasks[name]) == 2
    for worker in celery_setup.worker_cluster[1:]:
        worker.assert_log_exists(f'"runId": "{run.id}", "seq": ')


async def test_the_other_worker_takes_over_a_killed_ones_calls(celery_setup, gates, start_gated):
    run = await start_gated(FOUR_GATES)
    await gates.reached(*"abcd")
    celery_setup.worker_cluster[1].kill()
    gates.open()

    assert (await run.result()).value == list("abcd")
    assert {end.worker for end in await events_of(run, "agent-end")} == {"two@test"}
    assert sorted(gates.counts().values()) == [1, 1, 2, 2]


async def test_celerys_terminate_command_fails_the_call(fleet, gates, start_gated):
    fleet.add_worker()
    run = await start_gated("return await gated('a')")
    await gates.reached("a")
    command = [
        sys.executable,
        *f"-m celery -A workers.agents control terminate TERM {run.id}-1".split(),
    ]
    sender = await asyncio.create_subprocess_exec(*command, cwd=ROOT, env=fleet.lab.env)
    await sender.wait()

    assert ((await run.result()).value, (await run.result()).agents_failed) == (None, 1)
