"""A Redis and its workers. Closing it checks every ledger, and that nothing has leaked."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from tests.support.invariant import check_ledger
from tests.support.lab import Lab
from tests.support.nodes import WFE, RedisNode, WorkerNode
from tests.support.waiting import PATIENCE, is_gone, until, wait_until
from workflow_engine import Engine

# What a fleet keeps for as long as it has workers, whatever its runs.
_LASTING_KEYS = {
    "wfe:format",
    "wfe:fleet",
    "wfe:workers",
    "wfe:offers",
    "wfe:last-offers",
    "wfe:slots",
    "wfe:problems",
}
# These are emptied by a worker, if there is one: stale messages, and the last words on tasks.
# kombu leaves its bindings, and any reply that comes after Flower has stopped waiting for it.
_AWAITING_A_WORKER = re.compile(
    r"_kombu\..*|.*\.reply\.celery\.pidbox|wfe\..*|wfe:(archive-chores|queues|rate-limits|notices|pushes:.*|worker:.*:endings)"
)


class Fleet:
    def __init__(self, folder, settings="", redis_options=(), redis=None):
        self.folder = folder
        self.settings = settings
        self.redis = redis or RedisNode(folder / "redis", *redis_options).start()
        self.lab = Lab(folder / "client", WFE_REDIS_URL=self.redis.url)
        self.workers = []

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        try:
            if error_type is None:
                with ThreadPoolExecutor(1) as thread:
                    checking = asyncio.wait_for(self._check_and_empty(), PATIENCE)
                    thread.submit(asyncio.run, checking).result()
        finally:
            for node in [*self.workers, self.redis]:
                node.kill()
        for worker in self.workers:
            lines = worker.log.read_text().splitlines()
            # kombu logs a traceback for a refusal from Redis that it will retry.
            # A call's cause may quote the traceback of a command.
            own = [line.partition('"cause": ')[0] for line in lines if "will retry" not in line]
            assert not [line for line in own if "Traceback" in line]
        started = [process for worker in self.workers for process in worker.descendants]
        wait_until(lambda: all(map(is_gone, started)), "the workers' children to die")

    def engine(self, **settings):
        return Engine(redis_url=self.redis.url, **settings)

    def new_worker(self, *words, settings=None, command=(WFE, "worker"), **variables):
        """Not yet started. It has a data folder of its own."""
        folder = self.folder / f"worker-{len(self.workers)}"
        variables = {"WFE_REDIS_URL": self.redis.url, **variables}
        lab = Lab(folder, self.settings if settings is None else settings, **variables)
        self.workers.append(WorkerNode([*command, *map(str, words)], folder, lab.env))
        return self.workers[-1]

    def add_worker(self, *words, **options):
        return self.new_worker(*words, **options).start()

    def add_flower(self, *options):
        return self.add_worker(*options, command=[WFE, "flower"])

    def add_workers(self, *roles):
        spawned = [self.new_worker("--role", role).spawn() for role in roles]
        return [worker.ready() for worker in spawned]

    def worker_named(self, name):
        running = (worker for worker in self.workers if worker.is_running)
        return next((worker for worker in running if worker.name == name), None)

    def owner_of(self, run):
        """The worker that has claimed the run's script, or None if that one is dead."""
        job = self.redis.client.hget(f"wfe:{{{run.id}}}:jobs", "0")
        return self.worker_named(json.loads(job)["worker"])

    def leaked_keys(self):
        keys = {key.decode() for key in self.redis.client.scan_iter(count=1000)} - _LASTING_KEYS
        return {key for key in keys if not _AWAITING_A_WORKER.fullmatch(key)}

    async def _check_and_empty(self):
        async with self.engine() as engine:
            async for summary in engine.runs():
                run = await engine.attach(summary.run_id)
                await run.dispose()
                check_ledger([event.to_json() async for event in run.events(follow=False)])
            assert await engine.store.fleet.queue_depths() == {}
            await engine.prune(timedelta(seconds=-1))
        await until(lambda: not self.leaked_keys(), self.leaked_keys())
