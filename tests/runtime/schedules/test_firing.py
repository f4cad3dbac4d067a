"""Schedules on real workers."""

import asyncio
import os
from itertools import pairwise

import pytest

from tests.runtime.schedules.history import YEARLY, fires_of, result_of
from tests.support.lab import META
from tests.support.repositories import Repository
from tests.support.waiting import until
from workflow_engine.core.runs import new_id


@pytest.fixture
def add_gated(schedules, gates):
    def add(name, **options):
        script = f"{gates.prelude} const time = Date.now(); await gated('{name}'); return time"
        return schedules.add(name, script, meta=META, subagent_provider="sh", **options)

    return add


async def test_two_workers_and_an_outage_give_no_overlap_no_double_fire_and_no_burst(
    fleet, engine, schedules, gates, add_gated
):
    workers = fleet.add_workers("all", "all")
    await add_gated("slow", every="1s")
    await schedules.add("eager", "return 1", meta=META, every="1s", overlap="allow")
    skipped = await fires_of(schedules, "slow", "skipped", 3)
    [first] = await fires_of(schedules, "slow", "running")
    assert skipped[0].reason == f"run {first.run_id} was still going"
    gates.open()
    assert (await result_of(engine, first)).value == first.time

    for worker in workers:
        worker.kill()
    fleet.redis.kill()
    fleet.redis.start()
    before = await schedules.get("eager")
    await until(lambda: fleet.redis.client.time()[0] * 1000 > before.next_times[2])
    fleet.add_workers("all", "all")
    await fires_of(schedules, "eager", "completed", len(before.fires) + 2)
    slow, eager = [(await schedules.pause(name)).fires[::-1] for name in ("slow", "eager")]

    catch_up = eager[len(before.fires)]
    assert catch_up.cause == "catch-up" and catch_up.time >= before.next_times[2]
    for fires in (slow, eager):
        assert all(earlier.time < later.time for earlier, later in pairwise(fires))
    runs = {run.run_id: run async for run in engine.runs()}
    assert runs.keys() == {fire.run_id for fire in slow + eager if fire.run_id}
    slow_runs = [runs[fire.run_id] for fire in slow if fire.run_id]
    assert all(earlier.ended_at <= later.started_at for earlier, later in pairwise(slow_runs))


async def test_a_worker_that_comes_late_with_a_fire_starts_nothing(engine, schedules):
    await schedules.add("once", "return 1", meta=META, cron=YEARLY, subagent_provider="echo")
    assert (await schedules.trigger("once")).status == "waiting"
    store = engine.store
    spec = await store.schedules.spec("once")

    async def start(draft):
        fire = draft.schedule.startable
        fire.status, fire.run_id = "running", new_id()
        return await store.runs.start(fire.run_id, spec, pool="default", fired=draft)

    first, late, after_removal = [await store.schedules.read("once") for _ in range(3)]
    run_id = await start(first)
    assert await start(late) == ""
    await schedules.remove("once")
    assert await start(after_removal) == ""
    assert [run.run_id async for run in engine.runs()] == [run_id]
    assert await schedules.list() == []


async def test_a_fire_queues_behind_replaces_or_joins_a_run_as_its_policy_says(
    fleet, schedules, gates, add_gated
):
    fleet.add_worker()
    for overlap in ("queue", "replace", "allow"):
        await add_gated(overlap, cron=YEARLY, overlap=overlap)
        await schedules.trigger(overlap)
        await gates.reached(overlap)
        await schedules.trigger(overlap)
    await gates.reached("replace", "replace", "allow", "allow")
    assert (await schedules.trigger("queue")).reason == "an earlier fire was still waiting"
    assert gates.counts()["queue"] == 1

    gates.open()
    await fires_of(schedules, "queue", "completed", 2)
    await fires_of(schedules, "allow", "completed", 2)
    await fires_of(schedules, "replace", "completed")
    [replaced] = await fires_of(schedules, "replace", "cancelled")
    assert "replaced" in replaced.reason


async def test_failures_reach_the_webhook_whose_url_is_never_stored_or_shown(
    fleet, schedules, webhook
):
    urls = {"WFE_WEBHOOK_OPS": webhook.url, "WFE_WEBHOOK_BROKEN": f"{webhook.url}/gone"}
    worker = fleet.add_worker(**urls)
    outcomes = {"ops": "delivered", "broken": "HTTP 500", "unset": "set WFE_WEBHOOK_UNSET"}
    for name in outcomes:
        await schedules.add(name, "throw new Error('no')", meta=META, cron=YEARLY, webhook=name)
        await schedules.trigger(name)

    async def reports():
        found = {each.name: each.fires[0].webhook for each in await schedules.list()}
        return all(found.values()) and found

    assert all(outcomes[name] in report for name, report in (await until(reports)).items())
    assert [post["schedule"] for post in webhook.posts].count("ops") == 1
    assert "Error: no" in webhook.posts[0]["fire"]["reason"]
    stored = [path.read_bytes() for path in fleet.redis.folder.rglob("*.aof")]
    assert stored and b"s3cret" not in b"".join([*stored, worker.log.read_bytes()])


async def test_a_post_that_fails_is_tried_again(fleet, schedules, webhook):
    fleet.add_worker(WFE_WEBHOOK_OPS=f"{webhook.url}/shaky")
    await schedules.add("s", "throw new Error('no')", meta=META, cron=YEARLY, webhook="ops")
    await schedules.trigger("s")

    async def delivered():
        [fire] = (await schedules.get("s")).fires
        return fire.webhook == "delivered" and fire

    fire = await until(delivered)
    assert (fire.webhook_tries, fire.webhook_due, len(webhook.posts)) == (2, None, 2)


async def test_only_a_granted_worker_fires_and_it_pins_the_newest_commit(
    fleet, engine, schedules, tmp_path
):
    repository = Repository.create(tmp_path / "git", {"a": "1"})
    workspace = f"{repository.url}#main"
    granted = fleet.new_worker(WFE_WORKSPACES=str(repository.remote)).spawn()
    fleet.add_worker("--role", "runs")
    granted.ready()
    await schedules.add("audit", "return 1", meta=META, cron=YEARLY, workspace=workspace)

    async def fire():
        await schedules.trigger("audit")
        return await until(last_fire_if_over)

    async def last_fire_if_over():
        last = (await schedules.get("audit")).fires[0]
        return last.status not in ("waiting", "running") and last

    for text in "23":
        commit = repository.push({"a": text})
        assert (await engine.store.runs.config((await fire()).run_id)).workspace.base == commit
    repository.remote.rename(tmp_path / "moved")
    assert "it could not start: cannot read" in (await fire()).reason
    granted.stop()
    assert "it could not start: no worker may open" in (await fire()).reason


async def test_a_fire_outlives_a_worker_that_dies_while_it_asks_the_remote(
    fleet, engine, schedules, tmp_path
):
    repository, asked = Repository.create(tmp_path / "git", {"a": "1"}), tmp_path / "asked"
    stuck_git = fleet.lab.write("bin/git", f"#!/bin/sh\ntouch {asked}\nexec sleep 600\n")
    stuck_git.chmod(0o755)
    grant = {"WFE_WORKSPACES": str(repository.remote)}
    doomed = fleet.add_worker(PATH=f"{stuck_git.parent}:{os.environ['PATH']}", **grant)
    await schedules.add("audit", "return 1", meta=META, cron=YEARLY, workspace=repository.url)
    triggering = asyncio.create_task(schedules.trigger("audit"))
    await until(asked.exists)
    doomed.kill()
    fleet.add_worker(**grant)
    [fire] = await fires_of(schedules, "audit", "completed")
    assert fire.id == (await triggering).id
    assert [run.run_id async for run in engine.runs()] == [fire.run_id]
