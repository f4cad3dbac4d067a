"""What can go wrong. Each fault does its harm, lets it last a while, and undoes it."""

import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.nodes import RedisNode
from tests.support.waiting import wait_until

LONGER_THAN_A_LEASE = 11


class Faults:
    def __init__(self, fleet, far_host, random, is_brief):
        self._fleet, self._far_host, self._random = fleet, far_host, random
        self._workers = list(fleet.workers)
        self._is_brief = is_brief
        self.pace = 0.2 if is_brief else 1

    def deck(self):
        names = [name for name in vars(Faults) if not name.startswith(("_", "deck"))]
        if self._is_brief:  # `cut_a_worker_off` outlasts a lease too
            names.remove("freeze_a_worker_past_its_lease")
        self._random.shuffle(names)
        return [getattr(self, name) for name in names]

    def kill_a_worker(self):
        worker = self._any_worker()
        worker.kill()
        self._linger(1.5)
        worker.start()

    def restart_a_worker(self):
        worker = self._any_worker()
        assert worker.stop() == 0
        worker.start()

    def freeze_a_worker(self):
        self._freeze(self._any_worker(), self._random.uniform(0, 3) * self.pace)

    def freeze_a_worker_past_its_lease(self):
        self._freeze(self._any_worker(), LONGER_THAN_A_LEASE)

    def kill_scripts(self):
        self._signal(self._some_scripts(), signal.SIGKILL)

    def freeze_scripts(self):
        self._signal(scripts := self._some_scripts(), signal.SIGSTOP)
        self._linger(2)
        self._signal(scripts, signal.SIGCONT)

    def kill_redis(self):
        self._fleet.redis.kill()
        self._linger(4)
        self._fleet.redis.start()

    def restart_redis(self):
        self._fleet.redis.stop()
        self._fleet.redis.start()

    def freeze_redis(self):
        self._freeze(self._fleet.redis, self._random.uniform(0, 4) * self.pace)

    def fail_redis_over_and_back(self):
        """The workers' address is that of a replica for a while."""
        primary = self._fleet.redis
        with tempfile.TemporaryDirectory() as folder:
            standby = RedisNode(Path(folder)).start()
            try:
                standby.follow(primary)
                primary.hand_over()
                self._linger(4)
                standby.hand_over()
            finally:
                standby.kill()

    def fill_the_disk_of_redis(self):
        with self._fleet.redis.full_disk():
            self._linger(7)

    def drop_connections(self):
        kind = self._random.choice(["pubsub", "normal"])
        wait_until(lambda: self._fleet.redis.client.client_kill_filter(_type=kind))

    def cut_a_worker_off(self):
        self._far_host.set_redis_link("down")
        time.sleep(LONGER_THAN_A_LEASE)
        self._far_host.set_redis_link("up")

    def add_a_worker_with_no_key(self):
        self._add_misconfigured_worker(MOCK_KEY="")

    def add_a_worker_with_a_wrong_key(self):
        self._add_misconfigured_worker(MOCK_KEY="wrong")

    def _add_misconfigured_worker(self, **variables):
        def has_met_a_call():
            workers = self._fleet.lab.json("workers")["workers"]
            return any(found["name"] == worker.name and "problem" in found for found in workers)

        worker = self._fleet.add_worker("--role", "agents", **variables)
        wait_until(has_met_a_call, "the misconfigured worker to pass a call on")
        self._linger(2)
        assert worker.stop() == 0

    def _any_worker(self):
        return self._random.choice(self._workers)

    def _some_scripts(self):
        scripts = [script for node in self._workers for script in node.script_processes()]
        return self._random.sample(scripts, len(scripts) // 2)

    def _signal(self, processes, signal_number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)

    def _freeze(self, node, seconds):
        node.freeze()
        time.sleep(seconds)
        node.thaw()

    def _linger(self, most_seconds):
        time.sleep(self._random.uniform(0, most_seconds) * self.pace)
