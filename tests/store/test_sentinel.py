"""A real primary, replica and Sentinel."""

from urllib.parse import quote

import pytest
import trustme

from tests.support.fleet import Fleet
from tests.support.gates import SHELL_PROVIDER
from tests.support.lab import META
from tests.support.nodes import Node, RedisNode, SentinelRedis, free_port, redis_program
from tests.support.waiting import until, wait_until
from tests.web.serving import Server
from tests.worker.dashboard import Dashboard
from workflow_engine import WorkflowError
from workflow_engine.store.store import Store
from workflow_engine.worker.transport import new_celery

MARK = "hunter2"


@pytest.fixture
def fleet(tmp_path):
    redis = SentinelRedis(tmp_path / "redis", f"{MARK}@/#,", f"{MARK}&?=")
    with Fleet(tmp_path, SHELL_PROVIDER, redis=redis) as fleet:
        yield fleet


@pytest.mark.parametrize("fate", ["dies", "is demoted"])
async def test_a_fleet_goes_on_when_its_primary(fate, fleet, engine, gates, start_gated):
    redis, old = fleet.redis, fleet.redis.primary
    worker = fleet.add_worker()
    flower = fleet.add_flower(f"--port={free_port()}", "--basic-auth=me:open")
    run = await start_gated("return [await gated('a'), await gated('b')]")
    await gates.reached("a")
    with old.client.pipeline(transaction=False) as copying:
        assert copying.publish("mark", "").wait(1, 60_000).execute()[-1] == 1

    if fate == "dies":
        old.kill()
        redis.sentinel_client.sentinel_set("main", "down-after-milliseconds", 1000)
    else:
        # The Sentinel cannot make it a replica, so it would go on taking writes.
        old.client.execute_command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
        redis.sentinel_client.sentinel_failover("main")
    await until(lambda: redis.primary is not old, "the failover")
    redis.sentinel_client.sentinel_set("main", "down-after-milliseconds", 30_000)
    if fate == "is demoted":
        await until(lambda: not old.client.pubsub_numpat(), "Celery and Flower to leave")
        await until(lambda: not old.client.pubsub_channels("wfe:*"), "the engine to leave")

    gates.open()
    assert (await run.result()).value == ["a", "b"]
    assert gates.counts() == {"a": 1, "b": 1}
    await until(lambda: redis.client.pubsub_numpat() == 2, "Celery and Flower to subscribe")
    later = await engine.start("return 1", meta=META, subagent_provider="echo")
    dashboard = Dashboard(flower, ("me", "open"))
    await until(lambda: later.id in dashboard.json("/api/tasks"))
    assert dashboard.json("/api/queues/length")["active_queues"]
    with new_celery(redis.url) as app:
        inspect = app.control.inspect(limit=1, timeout=60)
        shown = [inspect.stats(), inspect.conf(), dashboard.get("/broker").text]
    assert all(shown)
    assert MARK not in repr([shown, worker.logs(), flower.logs()])


def test_wfe_serve_follows_the_primary(fleet):
    old = fleet.redis.primary
    with Server(fleet.lab, fleet.folder / "server", "--provider", "echo") as server:
        assert server.http.get("/healthz").status_code == 200
        fleet.redis.sentinel_client.sentinel_failover("main")
        wait_until(lambda: fleet.redis.primary is not old, "the failover")
        old.kill()
        wait_until(lambda: server.http.get("/healthz").status_code == 200)
        run_id = server.begin("return 1")
        assert fleet.redis.client.zscore("wfe:runs", run_id)
        assert MARK not in server.logs()


async def test_a_wrong_sentinel_url_gets_one_message_without_its_passwords(fleet):
    url, port = fleet.redis.url, fleet.redis.port
    causes = {
        url.replace("/main/", "/other/"): "does not monitor that name",
        url + "x": "wants another sentinel_password",
        url.partition("?")[0]: "wants another sentinel_password",
        url.replace("@", "x@"): "invalid username-password",
        url.replace(f":{port}", f":{free_port()}"): "no Sentinel names a primary",
        url.replace("/main/0", ""): "SERVICE",
        url.replace("%2F", "/"): "percent-encoded",
        url.replace("%23", "#"): "percent-encoded",
        f"redis://:{quote(f'{MARK}&?=')}@127.0.0.1:{port}": "it is a Sentinel",
    }
    for wrong, cause in causes.items():
        with pytest.raises(WorkflowError, match=cause) as refusal:
            async with Store(wrong):
                pass
        assert MARK not in refusal.value.message


async def test_tls_covers_the_sentinel_and_the_primary(tmp_path):
    authority, primary_port, port = trustme.CA(), free_port(), free_port()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    pem.write_to_path(key := tmp_path / "server.pem")
    tls = ["--tls-cert-file", key, "--tls-key-file", key, "--tls-ca-cert-file", ca]
    tls += ["--tls-auth-clients", "no", "--tls-replication", "yes", "--tls-port"]
    config = tmp_path / "sentinel.conf"
    config.write_text(f"port 0\nbind 127.0.0.1\nsentinel monitor main 127.0.0.1 {primary_port} 1\n")
    primary = RedisNode(tmp_path / "primary", *tls, str(primary_port)).start()
    sentinel = Node([redis_program(), config, "--sentinel", *tls, str(port)], tmp_path, {}).spawn()
    try:
        await until(lambda: "+monitor" in sentinel.logs())
        url = f"rediss+sentinel://127.0.0.1:{port}/main"
        async with Store(f"{url}?ssl_ca_certs={ca}") as store:
            assert await store.fleet.workers() == []
        with new_celery(f"{url}?ssl_ca_certs={ca}").connection() as connection:
            assert connection.default_channel.client.get("wfe:format")
        with pytest.raises(WorkflowError, match="certificate verify failed"):
            await Store(url).__aenter__()
    finally:
        sentinel.kill()
        primary.kill()
