"""Each form of WFE_REDIS_URL, for the client, the workers, Flower and Celery's own commands."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import pytest
import redis
import trustme
from kombu.exceptions import OperationalError

from tests.support.lab import Lab
from tests.support.nodes import WFE, Node, RedisNode, free_port
from tests.worker.dashboard import Dashboard
from workflow_engine import Engine, WorkflowError
from workflow_engine.worker.transport import new_celery

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
CELERY = [sys.executable, "-m", "celery", "-A", "workers.agents"]
MARK = "hunter2"  # the part of the password that looks the same in any encoding
PASSWORD = f"{MARK}@:/?#;%41 +é"


@pytest.fixture(scope="module")
def urls():
    """One Redis, by every way in. A socket's path must be shorter than pytest's are."""
    with tempfile.TemporaryDirectory(prefix="Odd Name ") as name:
        folder, tls_port, authority = Path(name), free_port(), trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        trustme.CA().cert_pem.write_to_path(folder / "other.pem")
        certificate = authority.issue_cert("localhost")
        certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        options = f"--tls-port {tls_port} --tls-auth-clients no --unixsocket socket"
        options += " --tls-cert-file server.pem --tls-key-file server.pem"
        server = RedisNode(folder, "--requirepass", PASSWORD, *options.split()).start()
        password, place = quote(PASSWORD, safe=""), quote(name)
        tls = f"rediss://:{password}@localhost:{tls_port}/2?ssl_ca_certs={place}/ca.pem"
        yield {
            "tcp": f"redis://:{password}@127.0.0.1:{server.port}/1",
            "tls": tls,
            "socket": f"unix://default:{password}@{place}/socket?db=3",
            "password in the query": f"redis://127.0.0.1:{server.port}?db=4&password={password}",
            "another authority": tls.replace("ca.pem", "other.pem"),
            "the system's authorities": tls.partition("?")[0],
            "another host name": tls.replace("localhost", "127.0.0.1"),
        }
        server.kill()


@pytest.fixture
def spawn(tmp_path):
    with ExitStack() as stack:

        def spawn(name, command, lab):
            node = Node(command, tmp_path / name, lab.env).spawn()
            stack.callback(node.kill)
            return node

        yield spawn


@pytest.mark.parametrize("way", ["tcp", "tls", "socket"])
def test_a_fleet_works_and_nothing_shows_the_password(way, urls, tmp_path, spawn):
    lab = Lab(tmp_path / "lab", WFE_REDIS_URL=urls[way], FLOWER_BASIC_AUTH="me:open")
    worker = spawn("worker", [WFE, "worker"], lab)
    flower = spawn("flower", [WFE, "flower", f"--port={free_port()}"], lab)
    dashboard = Dashboard(flower.ready(), ("me", "open"))
    dashboard.wait_for_workers(1)

    assert lab.run("return await agent('hello')", "--provider", "echo").stdout == "hello\n"
    dashboard.wait_for_successes(2)

    with new_celery(urls[way]) as app:
        inspect = app.control.inspect(limit=1, timeout=60)
        [(name, stats)], conf = inspect.stats().items(), inspect.conf()
    assert stats["broker"]["transport"].startswith("workflow_engine.")
    assert "broker_url" in conf[name]
    pages = [dashboard.get(path).raise_for_status().text for path in ("/", "/broker")]
    assert MARK not in repr([stats, conf, pages, worker.logs(), flower.logs()])

    worker.stop()
    with redis.from_url(urls[way]) as client:
        client.lpush("wfe.agents.default", "one", "two")
    queues = dashboard.json("/api/queues/length")["active_queues"]
    assert {"name": "wfe.agents.default", "messages": 2} in queues


@pytest.mark.long
def test_celerys_commands_inspect_and_stop_a_worker(urls, tmp_path, spawn):
    url = urls["password in the query"]
    lab = Lab(tmp_path / "lab", WFE_REDIS_URL=url, PYTHONPATH=str(ROOT), WFE_POOL="gpu")
    worker = spawn("worker", [*CELERY, "worker", "-n", "one@test", "-l", "info"], lab).ready()

    def celery(words):
        command = [*CELERY, *words.split(), "--destination=one@test", "--timeout=60", "--json"]
        return json.loads(subprocess.check_output(command, env=lab.env))["one@test"]

    assert celery("inspect ping") == {"ok": "pong"}
    assert celery("inspect active") == []
    with new_celery(url) as app:
        [queue] = app.control.inspect(limit=1, timeout=60).active_queues()["one@test"]
    assert queue["name"] == "wfe.agents.gpu"
    subprocess.run([*CELERY, "control", "shutdown"], env=lab.env)  # Celery sends no reply to it
    assert worker.process.wait(60) == 0
    assert MARK not in worker.logs()


@pytest.mark.parametrize(
    "fault", ["another authority", "the system's authorities", "another host name"]
)
async def test_the_client_and_the_broker_refuse_a_certificate_for(fault, urls):
    with pytest.raises(WorkflowError, match="certificate verify failed") as refusal:
        async with Engine(redis_url=urls[fault]) as engine:
            await engine.attach("any")
    assert MARK not in refusal.value.message

    with (
        new_celery(urls[fault]).connection() as connection,
        pytest.raises(OperationalError, match="certificate verify failed"),
    ):
        connection.ensure_connection(max_retries=0)


@pytest.mark.parametrize("password", [f"/{MARK}", f"1#{MARK}", f"{MARK}?x", f"[{MARK}"])
def test_a_password_that_breaks_the_url_is_refused_and_not_shown(password):
    with pytest.raises(WorkflowError, match="percent-encoded") as refusal:
        new_celery(f"redis://:{password}@127.0.0.1:1/0")
    assert MARK not in refusal.value.message
