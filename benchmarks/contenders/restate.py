"""Restate's server, tuned, and one Python worker. Both it and this engine sync every write."""

from contextlib import asynccontextmanager

import aiohttp
import tomli_w

from benchmarks.contenders import restate_worker
from benchmarks.contenders.isolation import has_only_loopback
from benchmarks.contenders.processes import install_from_npm, python_node
from tests.support.nodes import Node, free_port
from tests.support.waiting import until

PACKAGE = "@restatedev/restate-server@1.8.1"
_ROCKSDB = {
    "rocksdb-disable-statistics": True,
    "rocksdb-disable-wal-compression": True,
    "rocksdb-disable-l0-l1-compression": True,
}


def settings(ingress, admin):
    return {
        "listen-mode": "tcp",
        "bind-ip": "127.0.0.1",
        "bind-port": free_port(),
        "advertised-host": "127.0.0.1",
        "default-num-partitions": 2,  # One for each core. The default is 24.
        "log-filter": "warn",  # By default it logs every invocation.
        "disable-telemetry": True,
        "disable-prometheus": True,
        "rocksdb-perf-level": "disable",
        "ingress": {"bind-address": ingress},
        "admin": {"bind-address": admin},
        "bifrost": {"default-provider": "local", "local": _ROCKSDB},
        "worker": {"max-command-batch-size": 256, "storage": _ROCKSDB},
        "networking": {"disable-compression": True},
    }


class Restate:
    """aiohttp is the client, because the SDK's own takes longer over each request."""

    def __init__(self, session, ingress):
        self.session, self.ingress = session, ingress

    async def run(self, program, size):
        async with self.session.post(f"http://{self.ingress}/runs/{program}", json=size) as reply:
            return await reply.json(content_type=None)


async def install():
    [program] = (await install_from_npm(PACKAGE)).glob("@restatedev/*/bin/restate-server")
    return program


async def succeeds(request):
    try:
        async with request:
            return True
    except aiohttp.ClientError:
        return False


@asynccontextmanager
async def serve(folder):
    assert has_only_loopback(), "Restate's server would look for updates"
    ingress, admin, port = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}", free_port()
    (folder / "restate.toml").write_text(tomli_w.dumps(settings(ingress, admin)))
    command = [await install(), "--no-logo", "--config-file", folder / "restate.toml"]
    server = Node(command, folder / "server", {"HOME": str(folder)}).spawn()
    python_node(folder / "worker", restate_worker.__name__, str(port)).spawn()
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:

        async def has_registered():
            assert server.is_running, server.logs()
            worker = {"uri": f"http://127.0.0.1:{port}"}
            return await succeeds(session.post(f"http://{admin}/deployments", json=worker))

        await until(has_registered, "Restate to find its worker")
        first_run = f"http://{ingress}/runs/empty"
        await until(lambda: succeeds(session.post(first_run, json=0)), "Restate to serve")
        yield Restate(session, ingress)
