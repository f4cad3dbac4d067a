"""The transitions of shared prefixes and of cached answers. Each is sent twice."""

import json

import pytest

from tests.store import test_transitions
from tests.store.test_transitions import server, stage, store  # noqa: F401
from workflow_engine.store.caches import CachedAnswer, CacheStore, ToolRead
from workflow_engine.store.entries import CallResult
from workflow_engine.store.records import Parking, RunOutcome

# ruff: noqa: F811

WAIT = Parking(holdup="a prefix", wait_ms=60_000, prefix="p")
ANSWER = CachedAnswer(
    value='"é"', reads=[ToolRead(tool="t", arguments="{}", digest="d")], child_id="c"
)


class Pair:
    """A run of two claimed calls, the first of which leads the prefix "p"."""

    def change_prefix(self, **fields):
        text = self.run.redis.hget(self.key, "p")
        self.run.redis.hset(self.key, "p", json.dumps(json.loads(text) | fields))


@pytest.fixture
async def pair(stage, store, monkeypatch):
    self = Pair()
    self.run = await stage(2)
    self.key = f"wfe:{{{self.run.id}}}:prefixes"  # A repeat only gives it a newer time.
    monkeypatch.setitem(test_transitions.MAY_CHANGE, "share_prefix", {self.key})
    self.claims = [await self.run.claim(1), await self.run.claim(2)]
    self.leader, self.follower = (CacheStore(store.jobs, claim) for claim in self.claims)
    assert await self.leader.share_prefix("p") == "lead"
    self.change_prefix(heldUntil=10**13)  # However slow this machine is.
    return self


async def test_share_prefix_holds_a_follower_until_the_leaders_response_begins(pair, store):
    assert await pair.follower.share_prefix("p") > 0
    assert await pair.follower.share_prefix("another") == "lead"
    await store.jobs.park_call(pair.claims[1], WAIT)
    assert pair.run.states() == ["running", "parked"]
    await pair.leader.release_prefix("p")
    assert pair.run.states() == ["running", "queued"]
    assert await CacheStore(store.jobs, await pair.run.claim(2)).share_prefix("p") == "cached"


async def test_a_follower_that_parks_after_the_response_began_is_woken_at_once(pair, store):
    await pair.leader.release_prefix("p")
    await store.jobs.park_call(pair.claims[1], WAIT)
    assert pair.run.states() == ["running", "queued"]


async def test_nobody_waits_for_a_leader_that_is_slow_or_has_failed(pair, store):
    pair.change_prefix(heldUntil=1)
    assert await pair.follower.share_prefix("p") == 0
    await store.jobs.finish(pair.claims[0], CallResult(outcome="failed"))
    assert await pair.follower.share_prefix("p") == "lead"


async def test_a_prefix_that_the_vendor_has_dropped_gets_a_new_leader(pair):
    await pair.leader.release_prefix("p")
    pair.change_prefix(usedAt=1)
    assert await pair.follower.share_prefix("p") == "lead"


async def test_a_run_that_ends_keeps_nothing_of_its_prefixes(pair, store):
    await store.jobs.park_call(pair.claims[1], WAIT)
    await store.runs.stop(pair.run.id, RunOutcome.cancelled("a test"))
    assert not pair.run.redis.exists(pair.key, pair.key.replace("prefixes", "following"))


async def test_keep_answer_gives_it_to_the_last_run_that_used_it(stage, store, server):
    runs = [await stage(), await stage(), await stage()]
    first, second, reader = [CacheStore(store.jobs, await run.claim()) for run in runs]
    assert await reader.read_answer("k") is None
    await first.keep_answer("k", ANSWER)
    await second.keep_answer("k", ANSWER)
    for run, left in zip(runs, [ANSWER, None], strict=False):
        await store.runs.stop(run.id, RunOutcome.cancelled("a test"))
        await store.runs.delete(run.id)
        assert await reader.read_answer("k") == left
    assert not server.client.keys("*cache*")
