"""Each transition on its own, with the test in the place of the workers.

A reply can be lost, so every request here is sent twice, and the second must change nothing.
"""

import json
import random
from pathlib import Path

import pytest

from tests.support.nodes import RedisNode
from tests.support.specs import new_spec
from tests.support.waiting import until
from workflow_engine import store as store_package
from workflow_engine.core.results import Usage
from workflow_engine.core.runs import new_id
from workflow_engine.core.schedules import Schedule
from workflow_engine.core.settings import Settings
from workflow_engine.core.timing import Interval
from workflow_engine.core.workers import WorkerInfo
from workflow_engine.core.workspaces import GitWorkspace, Landed
from workflow_engine.policy.eligibility import capabilities_of
from workflow_engine.store.archive import Archive
from workflow_engine.store.entries import CallResult, TimerFired
from workflow_engine.store.jobs import FencedError, UnfitError
from workflow_engine.store.journal import JournalEntry, JournalPiece
from workflow_engine.store.ledger import RewoundError
from workflow_engine.store.pushes import PushCounter
from workflow_engine.store.records import (
    Claim,
    CommitBase,
    Note,
    OpenQuestion,
    Parking,
    RateLimit,
    Reservation,
    RunOutcome,
    ScheduleCall,
)
from workflow_engine.store.schedules import ScheduleDraft
from workflow_engine.store.store import Store
from workflow_engine.store.transitions import Transitions
from workflow_engine.store.vendor_batches import BatchedRequests, BatchRoute, RequestResult

AGENTS = "wfe.agents.default"
A, B = "a" * 40, "b" * 40
# A repeat of these only costs a duplicate message or a newer time.
MAY_CHANGE = {
    "requeue": {"wfe:fleet", AGENTS, f"wfe:sent:{AGENTS}"},
    "take_batches": {"wfe:batches", f"wfe:batches:{AGENTS}"},
    "beat": {"wfe:workers", "wfe:fleet", "wfe:queues"},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    node = RedisNode(tmp_path_factory.mktemp("redis"), "--appendonly", "no").start()
    yield node
    node.kill()


def contents(redis):
    def read(key):
        if redis.type(key) != b"hash":
            return redis.dump(key)
        return {k: json.loads(v) if v[:1] == b"{" else v for k, v in redis.hgetall(key).items()}

    return {key.decode(): read(key) for key in redis.keys("*")}


def now_ms(redis):
    seconds, microseconds = redis.time()
    return seconds * 1000 + microseconds // 1000


@pytest.fixture
async def store(server, monkeypatch):
    send = Transitions.send

    async def send_twice(self, name, request):
        reply = await send(self, name, request)
        expiries = {key.decode(): server.client.pexpiretime(key) for key in server.client.keys("*")}
        before = contents(server.client)
        await send(self, name, request)
        after = contents(server.client)
        changed = {key for key in before | after if before.get(key) != after.get(key)}
        # A key whose own time has run out meanwhile was not removed by the repeat.
        now = now_ms(server.client)
        changed -= {key for key, due in expiries.items() if 0 < due <= now and not after.get(key)}
        assert changed <= MAY_CHANGE.get(name, set()), name
        return reply

    server.client.flushall()
    monkeypatch.setattr(Transitions, "send", send_twice)
    async with Store(server.url) as store:
        yield store


async def join(store, name="w", slots=2):
    capabilities = capabilities_of(Settings())
    info = WorkerInfo(name=name, pool="default", slots={AGENTS: slots}, capabilities=capabilities)
    return await store.fleet.beat(name, info, is_first=True)


class Stage:
    """A run whose script is claimed, and has made some calls."""

    @classmethod
    async def open(cls, store, server, calls=1, **config):
        self = cls()
        self.store, self.redis, self.id = store, server.client, new_id()
        await join(store)
        await store.runs.start(self.id, new_spec(**config), pool="default")
        self.script = self.new_claim(0)
        await store.jobs.claim_run(self.script)
        await self.commit(*(self.call(seq + 1) for seq in range(calls)))
        return self

    def new_claim(self, seq, worker="w"):
        return Claim(run_id=self.id, seq=seq, token=new_id(), worker_id=worker, worker=worker)

    def call(self, seq):
        text = json.dumps({"seq": seq, "prompt": "p", "label": "l"})
        return ScheduleCall(seq=seq, label="l", call=text, digest=f"d{seq}", queue=AGENTS)

    async def commit(self, *steps, notes=(), outcome=None):
        base = CommitBase(position=0, time=0, calls=0, notes=0)
        return await self.store.jobs.commit(self.script, base, notes, steps, outcome)

    async def claim(self, seq=1, worker="w", limit=None):
        claim = self.new_claim(seq, worker)
        return claim if await self.store.jobs.claim_call(claim, limit) else None

    def states(self):
        jobs = sorted(self.redis.hgetall(f"wfe:{{{self.id}}}:jobs").items())
        return [json.loads(job)["state"] for seq, job in jobs if seq != b"0"]

    async def entries(self):
        return [type(entry).__name__ async for entry in self.store.runs.entries(self.id)][1:]

    async def record(self):
        return await self.store.runs.record(self.id)


@pytest.fixture
def stage(store, server):
    return lambda *args, **config: Stage.open(store, server, *args, **config)


DONE = CallResult(outcome="completed", value='"x"')
WRITABLE = GitWorkspace(url="file:///r", base=A, writable=True)


def test_every_transition_has_a_test():
    names = {path.stem for path in Path(store_package.__file__).with_name("lua").glob("*.lua")}
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    untested = {name for name in names if f"def test_{name}_" not in tests}
    assert {name for name in untested if not name.startswith("read_")} == set()


async def test_hello_stamps_the_format(store, server):
    assert server.client.get("wfe:format") == b"2"


async def test_migrate_changes_format_1_once(store, server):
    server.client.set("wfe:format", 1)
    async with Store(server.url):
        assert server.client.get("wfe:format") == b"2"


async def test_start_returns_the_run_that_has_the_key(store, server):
    first = await store.runs.start(new_id(), new_spec(), pool="default", key="k")
    assert await store.runs.start(new_id(), new_spec(), pool="default", key="k") == first
    assert server.client.llen("wfe.runs.default") == 1


async def test_commit_queues_as_many_calls_as_there_are_slots(stage):
    run = await stage(3)
    assert run.states() == ["queued", "queued", "waiting"]


async def test_commit_records_notes_and_timers_once(stage):
    run = await stage(0)
    note = Note(ordinal=1, entry={"type": "workflow/log", "message": "m"})
    await run.commit(TimerFired(timer=1, delay_ms=5), notes=[note])
    assert await run.entries() == ["Logged", "TimerFired"]


async def test_commit_after_the_end_gives_the_length_so_that_the_worker_reads_the_end(stage):
    run, outcome = await stage(0), RunOutcome(stop_reason="completed", value="1")
    assert [await run.commit(outcome=outcome) for _ in range(2)] == [2, 2]
    assert await run.entries() == ["RunEnded"]


async def test_claim_gives_a_call_to_one_worker(stage):
    run = await stage()
    assert await run.claim() and not await run.claim(worker="other")
    assert (run.states(), await run.entries()) == (["running"], ["CallStarted"])


async def test_claim_parks_a_call_until_its_rate_limit_has_room(stage, store):
    run, limit = await stage(2), RateLimit(id="m", max_concurrent=1, gap_ms=0)
    first = await run.claim(1, limit=limit)
    assert not await run.claim(2, limit=limit) and run.states() == ["running", "parked"]
    await store.jobs.finish(first, DONE)
    assert run.states() == ["queued"]


async def test_finish_ends_a_call_and_admits_the_next(stage, store):
    run = await stage(3)
    await store.jobs.finish(await run.claim(), DONE)
    assert (run.states(), await run.entries()) == (["queued"] * 2, ["CallStarted", "CallEnded"])


async def test_release_queues_a_call_again_and_fences_its_claim(stage, store):
    run = await stage()
    await store.jobs.release(claim := await run.claim(), "why", is_loss=True)
    assert run.states() == ["queued"]
    with pytest.raises(FencedError):
        await store.jobs.finish(claim, DONE)


async def test_requeue_sends_a_queued_call_again(stage, store, server):
    run = await stage()
    await store.jobs.requeue(run.id, 1)
    assert run.states() == ["queued"] and server.client.llen(AGENTS) > 1


async def test_decline_hands_a_call_on_until_nobody_is_left(stage, store):
    run = await stage()
    await join(store, "other")
    assert await store.jobs.decline(await run.claim(), "no key")
    with pytest.raises(UnfitError):
        await run.claim()
    assert not await store.jobs.decline(await run.claim(worker="other"), "no key")


async def test_set_problem_shows_with_the_worker(store):
    await join(store)
    await store.fleet.set_problem("w", "no key")
    assert [worker.problem for worker in await store.fleet.workers()] == ["no key"]


async def test_fail_call_gives_a_waiting_call_a_start_and_an_end(stage, store):
    run = await stage(3)
    await store.jobs.fail_call(run.id, 3, "revoked", "w")
    assert await run.entries() == ["CallStarted", "CallEnded"]


async def test_report_counts_a_running_total_once(stage, store):
    run = await stage()
    claim = await run.claim()
    for total in (5, 8):
        await store.jobs.report(claim, Usage(output_tokens=total))
    assert (await run.record()).usage.output_tokens == 8


async def test_reserve_grants_what_the_budget_has_left(stage, store):
    run = await stage(budget=100)
    wanted = Reservation(tokens=500, input_cost=0, token_cost=0)
    assert await store.jobs.reserve(await run.claim(), wanted) == (100, Usage())


async def test_report_appends_a_journal_once_and_a_claim_reads_it(stage, store):
    run, entry = await stage(), JournalEntry(turn='"one"', patch=bytes(range(256)))
    claim = await run.claim()
    await store.jobs.report(
        claim, None, None, JournalPiece(index=0, entries=[entry.packed()], turns=1)
    )
    with pytest.raises(RewoundError):
        await store.jobs.report(claim, None, None, JournalPiece(index=2, entries=[], turns=3))
    await store.jobs.release(claim, "lost", is_loss=True)
    assert (await store.jobs.claim_call(run.new_claim(1))).journal == [entry]


async def test_park_frees_a_calls_slot_and_gives_the_holdup(stage, store):
    run = await stage(3)
    await store.jobs.park_call(await run.claim(), Parking(holdup="why", wait_ms=10**6))
    assert run.states() == ["parked", "queued", "queued"]
    assert not await store.jobs.park_script(run.script, (await run.record()).length, None)


async def test_park_keeps_a_script_until_a_call_ends(stage, store, server):
    run = await stage()
    await store.jobs.park_call(await run.claim(), Parking(holdup="why", wait_ms=10**6))
    assert not await store.jobs.park_script(run.script, 1, None)
    assert await store.jobs.park_script(run.script, 2, None)
    assert server.client.memory_usage(f"wfe:{{{run.id}}}:ledger") < 2000
    server.client.delete("wfe.runs.default")
    await store.jobs.fail_call(run.id, 1, "revoked", "w")
    assert server.client.llen("wfe.runs.default") == 1 and not server.client.exists("wfe:wakes")


async def test_park_gives_the_budget_to_the_call_with_the_most_turns(stage, store):
    run, wanted = await stage(3, budget=100), Reservation(tokens=60, input_cost=0, token_cost=0)
    await join(store, "more")
    claims = [await run.claim(seq) for seq in (1, 2, 3)]
    for turns, claim in enumerate(claims):
        if not await store.jobs.reserve(claim, wanted):
            piece = JournalPiece(index=0, entries=[], turns=turns)
            await store.jobs.park_call(claim, Parking(holdup="budget", wants=wanted), None, piece)
    await store.jobs.report(claims[0], Usage(output_tokens=10), "known")
    await store.jobs.finish(claims[0], DONE)
    assert run.states() == ["parked", "queued"]


async def ask(run):
    question = run.call(1)
    question.question = OpenQuestion()
    await run.commit(question)


async def test_answer_takes_only_the_first(stage, store):
    await ask(run := await stage(0))
    assert [await store.runs.answer(run.id, 1, value) for value in "12"] == [True, False]
    assert (await run.entries()).count("CallEnded") == 1


async def test_pause_parks_a_call_when_it_is_claimed(stage, store):
    run = await stage()
    assert await store.runs.pause(run.id)
    assert (await run.claim(), run.states()) == (None, ["parked"])


async def test_unpause_queues_calls_again_and_records_new_limits_once(stage, store):
    run = await stage()
    await store.runs.pause(run.id)
    await run.claim()
    await store.runs.unpause(run.id, new_spec(budget=7).config, None)
    assert run.states() == ["queued"] and (await run.entries()).count("LimitsChanged") == 1


async def test_take_posts_leases_a_post_to_one_worker(stage, store, server):
    await ask(await stage(0, webhook="chat"))
    [(_, due)] = server.client.zrange("wfe:posts", 0, -1, withscores=True)
    [post] = (await store.posts.take()).values()
    assert (post.event, await store.posts.take()) == ("waiting", {})
    assert server.client.zrange("wfe:posts", 0, -1, withscores=True)[0][1] > due


async def test_end_post_queues_one_next_try(stage, store, server):
    await ask(await stage(0, webhook="chat"))
    [text] = await store.posts.take()
    await store.posts.end(text, retry_seconds=60)
    assert [json.loads(post)["tries"] for post in server.client.zrange("wfe:posts", 0, -1)] == [1]


async def test_take_pushes_counts_a_minutes_pushes_to_a_remote_however_it_is_spelled(store, server):
    take, url = PushCounter(store.runs, Settings()).take, "https://git.invalid/team/app.git"
    assert [await take(url, 4), await take("git@GIT.invalid:team/app", 1)] == [True, True]
    assert not await take(url, 2)
    for other in (f"{url}2", "http://127.0.0.1/app.git", "/srv/app.git"):
        assert await take(other, 6)

    key = "wfe:pushes:git.invalid/team/app"
    server.client.zincrby(key, -60_000, server.client.zrange(key, 0, 0)[0])
    assert [await take(url, 2), await take(url, 1)] == [True, False]


async def test_take_turn_lets_an_edit_move_the_head(stage, store):
    run = await stage(workspace=WRITABLE)
    claim = await run.claim()
    assert await store.jobs.take_turn(claim) == A
    await store.jobs.finish(
        claim, CallResult(outcome="completed", landed=Landed(commit=B, parent=A))
    )
    assert (await run.record()).head == B


async def test_stop_cancels_calls_and_keeps_the_first_outcome(stage, store):
    run = await stage(3)
    await run.claim()
    assert await store.runs.stop(run.id, RunOutcome.cancelled("first"))
    await store.runs.stop(run.id, RunOutcome(stop_reason="error"))
    assert await run.entries() == ["CallStarted", "CallEnded", "RunEnded"]
    assert (await run.record()).status == "cancelled"


async def test_settle_ends_a_run_whose_branch_is_published(stage, store):
    run = await stage(0, workspace=WRITABLE)
    assert not await store.runs.stop(run.id, RunOutcome.cancelled("why"))
    await store.runs.settle(run.id, None)
    assert await run.entries() == ["PublishDue", "RunEnded"]


async def test_delete_takes_only_a_run_that_has_ended(stage, store, server):
    run = await stage(0)
    assert not await store.runs.delete(run.id)
    await run.commit(outcome=RunOutcome(stop_reason="completed", value="1"))
    assert await store.runs.delete(run.id) and not server.client.keys(f"*{run.id}*")


async def test_beat_adds_a_workers_slots_once(store, server):
    assert [(await join(store))[0] for _ in range(2)] == [True, False]
    assert server.client.hget("wfe:slots", AGENTS) == b"2"


async def test_beat_leaves_its_calls_to_a_worker_that_is_briefly_cut_off(stage, store, server):
    async def states_after(absent_ms):
        now = server.client.time()[0] * 1000
        sweeps = {"last": now - 200, "calmUntil": 0, "steadySince": now - 60_000}
        signs = {"name": "w", "beat": now - absent_ms, "absentSince": now - absent_ms}
        server.client.hset("wfe:fleet", "sweeps", json.dumps(sweeps))
        server.client.hset("wfe:workers", "w", json.dumps(signs))
        await join(store, "other")
        return run.states()

    async def is_given_up():
        return await states_after(5000) == ["queued"]

    run = await stage()
    await run.claim()
    await join(store, "other")
    assert await states_after(1500) == ["running"]
    await until(is_given_up)


async def test_leave_queues_a_workers_calls_again(stage, store):
    run = await stage()
    await run.claim()
    await store.fleet.leave("w")
    assert (run.states(), await store.fleet.workers()) == (["queued"], [])


async def test_abandon_interrupts_the_runs_of_a_pool(stage, store):
    run = await stage()
    await store.fleet.abandon("default", "its process is gone")
    assert (await run.record()).status == "interrupted"


async def add_schedule(store):
    timing = Interval(every="1h", since=0)
    schedule = Schedule(
        name="s", workflow="w", timing=timing, overlap="skip", added_at=0, next_time=1
    )
    return await store.schedules.add(ScheduleDraft(schedule, 1), new_spec())


async def test_save_schedule_refuses_a_stale_draft(store):
    assert await add_schedule(store)
    first, second = [await store.schedules.read("s") for _ in range(2)]
    first.schedule.pause()
    second.schedule.overlap = "queue"
    assert [await store.schedules.save(draft) for draft in (first, second)] == [True, False]


async def test_hold_schedule_gives_a_due_one_to_one_worker(store):
    await add_schedule(store)
    assert [await store.schedules.hold("s") for _ in range(2)] == [True, False]


async def test_remove_schedule_leaves_nothing(store, server):
    await add_schedule(store)
    await store.schedules.remove("s")
    assert server.client.keys("wfe:schedule*") == []


async def end_with_a_journal(run):
    entry = JournalEntry(turn=json.dumps(random.Random(0).randbytes(2000).hex()))
    piece = JournalPiece(index=0, entries=[entry.packed()], turns=1)
    await run.store.jobs.finish(await run.claim(), DONE, piece)
    return [entry]


async def test_take_chores_leases_a_journal_to_one_worker(stage, store, tmp_path):
    class Slow(Archive):
        async def write(self, *_):
            await store.archiver(Archive(str(tmp_path), Settings())).drain()
            raise InterruptedError

    await end_with_a_journal(await stage())
    with pytest.raises(InterruptedError):
        await store.archiver(Slow(str(tmp_path), Settings())).drain()
    assert not list(tmp_path.iterdir())


async def test_end_chore_replaces_a_journal_with_a_pointer(stage, store, tmp_path):
    journal = await end_with_a_journal(run := await stage())
    await store.archiver(Archive(str(tmp_path), Settings())).drain()
    assert not run.redis.keys("*journal*") and not run.redis.keys("*chores")
    assert await store.runs.journal(run.id, 1, Settings()) == journal


async def test_take_spans_gives_each_span_out_once(store, server):
    span = {
        "type": "run",
        "runId": "a",
        "name": "n",
        "startedAt": 1,
        "endedAt": 2,
        "outcome": "error",
    }
    server.client.rpush("wfe:spans:q", json.dumps(span))
    assert [len(await store.spans.take("q", 5)) for _ in range(2)] == [1, 0]


async def add_to_a_batch(run):
    """Returns the requests of a call that has made one, in a batch that is full."""
    requests = BatchedRequests(run.store.jobs, await run.claim(), "model")
    route = BatchRoute(provider="model", model="m", group="g", max_requests=1, max_bytes=99)
    await requests.add("first", route, "{}", 2, [])
    await requests.add("second", route, "{}", 2, ["first"])
    return requests


async def test_add_batch_request_opens_another_batch_when_one_is_full(stage, server):
    await add_to_a_batch(await stage())
    assert server.client.zrange(f"wfe:batches:{AGENTS}", 0, -1) == [b"first", b"second"]


async def test_find_batch_request_tells_a_pending_one_from_an_unknown_one(stage):
    requests = await add_to_a_batch(await stage())
    assert [await requests.find(name) for name in ("first", "other")] == ["pending", None]


async def test_take_batches_gives_a_batch_to_one_worker(stage, store):
    await add_to_a_batch(await stage())
    await join(store, "other")
    [batch], _ = await store.batches.take("w", [AGENTS], [])
    assert await batch.bodies() == {"first": "{}"}
    assert (await store.batches.take("other", [AGENTS], []))[0] == []


async def test_update_batch_delivers_a_result(stage, store):
    requests = await add_to_a_batch(await stage())
    [batch], _ = await store.batches.take("w", [AGENTS], [])
    assert await batch.note_sent("handle")
    await batch.deliver({"first": (result := RequestResult(status="succeeded", body="1"))})
    assert await requests.find("first") == result
