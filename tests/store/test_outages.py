"""Redis refuses for a while, and real workers and clients wait and go on."""

import asyncio
import os
import signal
from contextlib import contextmanager, suppress

import pytest
import redis

from tests.support.lab import META
from tests.support.nodes import RedisNode
from tests.support.waiting import until, wait_until
from workflow_engine.core.errors import StoreUnavailableError
from workflow_engine.store import transitions
from workflow_engine.store.link import Link
from workflow_engine.store.store import Store
from workflow_engine.worker.transport import new_celery


@contextmanager
def demoted(server):
    standby = RedisNode(server.folder / "standby").start()
    try:
        standby.follow(server)
        server.hand_over()
        yield
        standby.hand_over()
    finally:
        standby.kill()


@contextmanager
def configured(server, name, value):
    before = server.client.config_get(name)[name]
    server.client.config_set(name, value)
    yield
    server.client.config_set(name, before)


@contextmanager
def without_a_primary(server):
    with configured(server, "replica-serve-stale-data", "no"):
        server.client.replicaof("127.0.0.1", 0)
        yield
        server.client.replicaof("NO", "ONE")


@contextmanager
def busy(server):
    def is_busy():
        with suppress(redis.ResponseError):
            return not server.client.ping()
        return True

    server.client.config_set("busy-reply-threshold", 10)
    looping = redis.Connection(host="127.0.0.1", port=server.port)
    looping.send_command("EVAL", "while true do end", 0)
    wait_until(is_busy)
    yield
    server.client.script_kill()
    wait_until(lambda: not is_busy())
    looping.disconnect()
    server.client.config_set("busy-reply-threshold", 5000)


FAULTS = {
    "READONLY": demoted,
    "MASTERDOWN": without_a_primary,
    "OOM": lambda server: configured(server, "maxmemory", 1),
    "NOREPLICAS": lambda server: configured(server, "min-replicas-to-write", 1),
    "BUSY": busy,
    "MISCONF": RedisNode.full_disk,
}


async def open_and_read(url):
    async with Store(url) as store:
        return await store.fleet.workers()


class Probes:
    def __init__(self, folder):
        self.health, self.ready = folder / "health", folder / "ready"
        self.variables = {"WFE_HEALTH_FILE": str(self.health), "WFE_READY_FILE": str(self.ready)}

    async def see_it_live(self):
        os.utime(self.health, (0, 0))
        await until(lambda: self.health.stat().st_mtime, "a sign of life")


@pytest.fixture
def probes(tmp_path):
    return Probes(tmp_path)


@pytest.mark.parametrize(
    "code", [pytest.param(c, marks=[pytest.mark.linux] * (c == "MISCONF")) for c in FAULTS]
)
async def test_a_worker_holds_its_result_and_goes_on(code, fleet, gates, start_gated, probes):
    worker = fleet.add_worker(**probes.variables)
    run = await start_gated("return [await gated('a'), await gated('b')]")
    await gates.reached("a")
    await until(probes.ready.exists)
    fleet.redis.client.config_resetstat()

    with FAULTS[code](fleet.redis):
        if code != "BUSY":  # Celery has to connect afresh, too
            fleet.redis.client.client_kill_filter(_type="pubsub")
        gates.open()
        await until(lambda: not probes.ready.exists(), "the worker to show that it waits")
        await probes.see_it_live()

    assert (await run.result()).value == ["a", "b"]
    assert gates.counts() == {"a": 1, "b": 1}
    assert f"errorstat_{code}" in fleet.redis.client.info("errorstats")
    await until(probes.ready.exists)
    with new_celery(fleet.redis.url) as app:
        await until(lambda: app.control.ping(limit=1), "an answer on the control channel")
    assert worker.is_running


@pytest.mark.parametrize(
    "code", ["OOM", "READONLY", pytest.param("MISCONF", marks=pytest.mark.linux)]
)
async def test_workers_that_start_meanwhile_wait_and_can_be_stopped(code, fleet, engine):
    with FAULTS[code](fleet.redis):
        staying, leaving = workers = [fleet.new_worker().spawn() for _ in range(2)]
        await until(lambda: all(code in worker.logs() for worker in workers))
        assert leaving.stop() == 0
    staying.ready()
    run = await engine.start("return await agent('a')", meta=META, subagent_provider="echo")
    assert (await run.result()).value == "a"


async def test_a_worker_that_takes_no_work_does_not_look_healthy(fleet, gates, start_gated, probes):
    worker = fleet.add_worker(**probes.variables)
    await start_gated("await gated('a')")
    await gates.reached("a")
    await until(lambda: probes.health.exists() and probes.ready.exists())
    with new_celery(fleet.redis.url) as app:
        app.control.cancel_consumer("wfe.agents.default")
        await until(lambda: not probes.ready.exists())
        assert probes.health.exists()
        app.control.add_consumer("wfe.agents.default")
        await until(probes.ready.exists)

    worker.send(signal.SIGTERM)
    await until(lambda: not probes.health.exists() and not probes.ready.exists())
    assert worker.is_running
    gates.open()
    assert worker.process.wait(60) == 0


async def test_a_worker_whose_reply_is_refused_can_still_be_stopped(fleet):
    worker = fleet.add_worker()
    await until(fleet.redis.client.pubsub_numpat, "its control channel")
    with new_celery(fleet.redis.url) as app, FAULTS["OOM"](fleet.redis):
        reply_to = {"exchange": "reply.celery.pidbox", "routing_key": "asker"}
        with configured(fleet.redis, "maxmemory", 0):
            binding = "\x06\x16".join(["asker", "", "asker.reply.celery.pidbox"])
            fleet.redis.client.sadd("_kombu.binding.reply.celery.pidbox", binding)
        with app.connection() as connection:
            message = {"method": "ping", "arguments": {}, "reply_to": reply_to, "ticket": "1"}
            connection.Producer().publish(
                message,
                exchange=app.control.mailbox.exchange,
                declare=[app.control.mailbox.exchange],
            )
        await until(lambda: "refused the reply" in worker.logs())
        assert worker.stop() == 0


async def test_reads_and_new_connections_wait_while_redis_loads_its_data(fleet, caplog):
    async with Store(fleet.redis.url) as store:
        fleet.redis.client.mset({f"filler:{number}": os.urandom(1024) for number in range(1000)})
        fleet.redis.client.bgrewriteaof()
        await until(lambda: not fleet.redis.client.info()["aof_rewrite_in_progress"])
        fleet.redis.stop()
        slowly = "--key-load-delay 100000 --loading-process-events-interval-bytes 1024"
        fleet.redis.command += slowly.split()
        fleet.redis.spawn()
        await until(lambda: "Reading RDB base" in fleet.redis.logs())
        reads = asyncio.gather(store.fleet.workers(), open_and_read(fleet.redis.url))
        await until(lambda: reads.done() or caplog.text.count("waiting for Redis") == 2)
        assert "LOADING" in caplog.text and not reads.done()
        fleet.redis.client.config_set("key-load-delay", 0)
        assert await reads == [[], []]
    fleet.redis.client.flushall()


async def test_reads_and_new_connections_wait_while_redis_is_busy(fleet, caplog):
    async with Store(fleet.redis.url) as store:
        with busy(fleet.redis):
            reads = asyncio.gather(store.fleet.workers(), open_and_read(fleet.redis.url))
            await until(lambda: reads.done() or caplog.text.count("BUSY") == 2)
        assert await reads == [[], []]


@pytest.mark.parametrize("code", ["OOM", "READONLY", "NOREPLICAS", "NOPERM"])
@pytest.mark.parametrize("call", ["call", "pcall"], ids=["whole batch", "one request"])
async def test_a_refusal_means_the_same_for_a_batch_and_for_one_request(
    call, code, fleet, monkeypatch, caplog
):
    @contextmanager
    def denied(server):
        server.client.execute_command("ACL", "SETUSER", "default", "-del", "-set")
        yield
        server.client.execute_command("ACL", "SETUSER", "default", "+del", "+set")

    link = Link(fleet.redis.url)
    await link.open()
    source = f"return {{redis.{call}('SET', 'wfe:format', 1)}}".encode()
    digest = fleet.redis.client.script_load(source)
    monkeypatch.setattr(transitions, "script_of", lambda _: (source, digest))
    with (FAULTS | {"NOPERM": denied})[code](fleet.redis):
        if fix := {"OOM": "wfe prune", "NOPERM": "ACL SETUSER"}.get(code):
            with pytest.raises(StoreUnavailableError, match=fix):
                await link.request("write", {})
        waiting = asyncio.create_task((link.call_with_retry if fix else link.request)("write", {}))
        await until(lambda: waiting.done() or (fix or code) in caplog.text)
        assert not waiting.done()
    assert await waiting == b"OK"
    await link.close()
    monkeypatch.undo()
