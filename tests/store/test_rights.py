"""Restricted users and cluster mode: what works, and what is refused in one message."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.support.lab import Lab
from tests.support.nodes import RedisNode, free_port
from tests.support.waiting import until
from tests.worker.dashboard import Dashboard
from workflow_engine.core.errors import StoreUnavailableError
from workflow_engine.core.settings import Settings
from workflow_engine.core.workers import WorkerInfo
from workflow_engine.policy.eligibility import capabilities_of
from workflow_engine.store.connection import acl_rules
from workflow_engine.store.store import Store
from workflow_engine.worker.transport import new_celery

ROOT = Path(__file__).parents[2]
[DOCUMENTED] = re.findall("^ACL SETUSER .*", (ROOT / "docs/deploying.md").read_text(), re.M)


def add_user(fleet, *changes, without=None):
    """Returns the URL of the user that the docs describe."""
    fleet.redis.client.acl_deluser("wfe")
    words = [word for word in DOCUMENTED.split() if word != without]
    fleet.redis.client.execute_command(*words, *changes)
    return fleet.redis.url.replace("//", "//wfe:PASSWORD@")


async def refusal_at(url):
    with pytest.raises(StoreUnavailableError) as refusal:
        async with Store(url):
            pass
    assert "PASSWORD" not in refusal.value.message
    return refusal.value.message


@pytest.mark.parametrize("changes", [[], ["-info"]], ids=["as documented", "without INFO"])
def test_the_documented_rights_run_a_fleet(changes, fleet, tmp_path):
    assert DOCUMENTED.endswith(acl_rules(0))
    url = add_user(fleet, *changes)
    worker = fleet.add_worker(WFE_REDIS_URL=url)
    lab = Lab(tmp_path / "lab", WFE_REDIS_URL=url)
    if not changes:
        flower = fleet.new_worker(
            command=[worker.command[0], "flower", f"--port={free_port()}", "--basic-auth=me:open"],
            WFE_REDIS_URL=url,
        )
        dashboard = Dashboard(flower.start(), ("me", "open"))
        dashboard.wait_for_workers(1)
    assert lab.run("return await agent('hello')", "--provider", "echo").stdout == "hello\n"
    if not changes:
        dashboard.wait_for_successes(2)
    with new_celery(url) as app:
        assert app.control.ping(limit=1, timeout=60)
    assert worker.stop() == 0
    denials = {(entry["object"], entry["context"]) for entry in fleet.redis.client.acl_log(100)}
    assert denials == ({("info", "toplevel")} if changes else set())


def test_no_script_asks_for_info():
    scripts = list((ROOT / "workflow_engine/store/lua").rglob("*.lua"))
    assert scripts
    assert [script.name for script in scripts if "'INFO'" in script.read_text()] == []


@pytest.mark.parametrize("changes", [[], ["-info"]], ids=["with INFO", "without INFO"])
async def test_nobody_is_taken_for_dead_just_after_a_restart(changes, fleet):
    def calm_until():
        return json.loads(fleet.redis.client.hget("wfe:fleet", "sweeps"))["calmUntil"]

    info = WorkerInfo(
        name="one", pool="default", slots={}, capabilities=capabilities_of(Settings())
    )
    async with Store(add_user(fleet, *changes)) as store:
        await store.fleet.beat("one", info, is_first=True)
        assert calm_until() == 0
        fleet.redis.stop()
        fleet.redis.start()
        add_user(fleet, *changes)
        await store.fleet.workers()
        await store.fleet.beat("one", info, is_first=True)  # so that a gap alone does not count
        assert calm_until() > 0
        await store.fleet.leave("one")


async def test_each_missing_right_is_named_up_front(fleet):
    for rule in [word for word in DOCUMENTED.split() if word[0] in "~&"]:
        assert f"lacks the rights {rule}. Grant" in await refusal_at(add_user(fleet, without=rule))
    for command in ("xadd", "brpop", "publish", "subscribe", "evalsha", "pubsub|numsub", "rpop"):
        message = await refusal_at(add_user(fleet, f"-{command}"))
        assert f"lacks the rights +{command}. Grant" in message
    for command in ("eval", "time", "psubscribe"):
        message = await refusal_at(add_user(fleet, f"-{command}"))
        assert command in message.partition("Grant")[0] and acl_rules(0) in message


async def test_a_worker_that_celery_starts_is_refused_in_one_line(fleet):
    worker = fleet.new_worker(
        command=[sys.executable, "-m", "celery", "-A", "workers.agents", "worker"],
        WFE_REDIS_URL=add_user(fleet, without="~_kombu.*"),
        PYTHONPATH=str(ROOT),
    ).spawn()
    await until(lambda: not worker.is_running)
    assert worker.process.returncode == 1
    assert worker.logs().count("lacks the rights ~_kombu.*") == 1


async def test_cluster_mode_is_refused(tmp_path):
    options = ("--cluster-enabled", "yes", "--cluster-port", str(free_port()))
    server = RedisNode(tmp_path, *options).start()
    try:
        assert "cluster mode" in await refusal_at(server.url)
        assert "cluster mode" in await refusal_at(server.url.replace("/0", "/1"))
        server.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        await until(lambda: "ok" in str(server.client.execute_command("CLUSTER", "INFO")))
        server.client.execute_command("ACL", "SETUSER", "default", "-info")
        assert "cluster mode" in await refusal_at(server.url)
    finally:
        server.kill()
