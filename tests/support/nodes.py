"""Real Redis servers and real workers, as processes that a test can kill, freeze and restart."""

import asyncio
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import redis

from tests.support.waiting import wait_until
from workflow_engine.embedded.server import find_redis

WFE = str(Path(sys.executable).with_name("wfe"))


@cache
def redis_program():
    with ThreadPoolExecutor(1) as thread:  # the caller may be on an event loop
        return thread.submit(asyncio.run, find_redis()).result()


def free_port():
    """From a range of this process's own, below the one that outgoing connections use,
    so that nothing takes it while its server restarts."""
    for port in _own_ports()[1]:
        if probe := _bound(port):
            probe.close()
            return port
    raise AssertionError("no port is free")


@cache
def _own_ports():
    """A range is taken for as long as its first port is held."""
    first, holder = next((p, held) for p in range(10_000, 30_000, 1000) if (held := _bound(p)))
    return holder, iter(range(first + 1, first + 1000))


def _bound(port):
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", port))


class Node:
    def __init__(self, command, folder, env):
        self.command, self.folder, self.env = command, folder, env
        self.log = folder / "log"
        self.process = None
        self.descendants = []
        """Every process that it had started when it was last signalled."""
        folder.mkdir(parents=True, exist_ok=True)

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def spawn(self):
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def ready(self):
        def has_started():
            assert self.is_running, self.logs()
            return self.is_ready()

        wait_until(has_started, self.command)
        return self

    def start(self):
        return self.spawn().ready()

    def is_ready(self):
        return " ready" in self.logs()

    def logs(self):
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def send(self, signal_number):
        if self.is_running:
            self.descendants += self.children()
            self.process.send_signal(signal_number)

    def freeze(self):
        self.send(signal.SIGSTOP)

    def thaw(self):
        self.send(signal.SIGCONT)

    def kill(self):
        self.send(signal.SIGKILL)
        self.process.wait()

    def stop(self):
        self.send(signal.SIGTERM)
        return self.process.wait(60)


class RedisNode(Node):
    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(port=self.port, host="127.0.0.1", retry=None)
        defaults = f"--port {self.port} --bind 127.0.0.1 --appendonly yes --appendfsync always"
        super().__init__([redis_program(), *defaults.split(), "--save", "", *options], folder, {})

    def is_ready(self):
        return "Ready to accept" in self.logs()


class WorkerNode(Node):
    @property
    def name(self):
        return self.logs().partition(" ready")[0].rpartition('"')[2]

    def script_processes(self):
        """The children of its fork server: those that run scripts, and the spares."""
        found = []
        for child in self.children():
            with suppress(psutil.NoSuchProcess):
                if "script" in " ".join(child.cmdline()) and child.ppid() != self.process.pid:
                    found.append(child)
        return found
