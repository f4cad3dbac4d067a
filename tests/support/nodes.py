"""Real Redis servers and real workers, as processes that a test can kill, freeze and restart."""

import asyncio
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote

import psutil
import redis

from tests.support.preloaded import PreloadedWfe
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
    restores_signals = True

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
            self.process = self._open_process(log)
        return self

    def _open_process(self, log):
        return subprocess.Popen(
            self.command,
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            restore_signals=self.restores_signals,
        )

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
    restores_signals = False  # so it ignores SIGXFSZ, and a write beyond its file-size limit fails

    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(port=self.port, host="127.0.0.1", retry=None)
        defaults = f"--port {self.port} --bind 127.0.0.1 --appendonly yes --appendfsync always"
        super().__init__([redis_program(), *defaults.split(), "--save", "", *options], folder, {})

    def is_ready(self):
        return "Ready to accept" in self.logs()

    def follow(self, primary):
        """Becomes a replica, and returns once it has the primary's data."""
        primary.client.config_set("repl-diskless-sync-delay", 0)
        self.client.replicaof("127.0.0.1", primary.port)
        wait_until(primary.has_replica, "the replica to catch up")

    def has_replica(self):
        replica = self.client.info("replication").get("slave0", {})
        return replica.get("state") == "online"

    def hand_over(self):
        """Swaps roles with its replica, and loses no write."""
        wait_until(self.has_replica, "a replica")
        self.client.execute_command("FAILOVER")

        def has_handed_over():
            info = self.client.info("replication")
            return info["role"] == "slave" and info["master_failover_state"] == "no-failover"

        wait_until(has_handed_over, "the failover")

    @contextmanager
    def full_disk(self):
        """Linux only. Its files cannot grow, so it answers each write with MISCONF."""

        def status():
            return self.client.info("persistence")["aof_last_write_status"]

        self.client.config_set("appendfsync", "everysec")  # with `always`, it would exit
        process = psutil.Process(self.process.pid)
        limits = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
        try:
            with suppress(redis.ResponseError):  # somebody else has written first
                self.client.set("filler", "", px=1)
            wait_until(lambda: status() == "err", "a write to fail")
            yield
        finally:
            process.rlimit(psutil.RLIMIT_FSIZE, limits)
            wait_until(lambda: status() == "ok", "a write to succeed")
            self.client.config_set("appendfsync", "always")


class SentinelRedis:
    """A primary, a replica and a Sentinel, with passwords. It stands in for a `RedisNode`."""

    def __init__(self, folder, password, sentinel_password):
        login = ("--requirepass", password, "--masterauth", password)
        self.servers = [RedisNode(folder / name, *login).start() for name in ("first", "second")]
        for server in self.servers:
            server.client = redis.Redis("127.0.0.1", server.port, password=password, retry=None)
        self.servers[1].follow(self.servers[0])
        self.port = free_port()
        self.sentinel = self._start_sentinel(folder / "sentinel", password, sentinel_password)
        self.sentinel_client = redis.Redis("127.0.0.1", self.port, password=sentinel_password)
        self.url = (
            f"redis+sentinel://:{quote(password, safe='')}@"
            f"127.0.0.1:{free_port()},127.0.0.1:{self.port}"  # the first Sentinel is down
            f"/main/0?sentinel_password={quote(sentinel_password, safe='')}"
        )
        wait_until(self._knows_the_replica, "the Sentinel to find the replica")

    @property
    def primary(self):
        _, port = self.sentinel_client.sentinel_get_master_addr_by_name("main")
        return next(server for server in self.servers if server.port == port)

    @property
    def client(self):
        return self.primary.client

    def kill(self):
        for node in (self.sentinel, *self.servers):
            node.kill()

    def _start_sentinel(self, folder, password, sentinel_password):
        node = Node([redis_program(), folder / "sentinel.conf", "--sentinel"], folder, {})
        (folder / "sentinel.conf").write_text(
            f'port {self.port}\nbind 127.0.0.1\nrequirepass "{sentinel_password}"\n'
            f"sentinel monitor main 127.0.0.1 {self.servers[0].port} 1\n"
            f'sentinel auth-pass main "{password}"\n'
        )
        node.is_ready = lambda: "+monitor" in node.logs()
        return node.start()

    def _knows_the_replica(self):
        replicas = self.sentinel_client.sentinel_slaves("main")
        return any(r["flags"] == "slave" and r["master-link-status"] == "ok" for r in replicas)


class WorkerNode(Node):
    def _open_process(self, log):
        if PreloadedWfe.suits(self.env) and self.command[0] == WFE:
            return PreloadedWfe(self.command, self.folder, self.env, self.log, self.log)
        return super()._open_process(log)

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
