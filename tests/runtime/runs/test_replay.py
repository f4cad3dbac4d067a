"""Whatever order calls end in, a replay or a resume makes the same calls and gives the same result.

The real driver and script processes run against a real Redis. The test is the agent worker.
"""

import asyncio
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fleet import Fleet
from tests.support.lab import META
from tests.support.waiting import events_of, until
from workflow_engine.core.runs import new_id
from workflow_engine.core.settings import Settings
from workflow_engine.runtime.runs.driver import drive
from workflow_engine.script.pool import ScriptPool
from workflow_engine.store.entries import CallResult
from workflow_engine.store.records import SCRIPT_JOB, Claim

SCRIPT = """
    const trace = []
    const ask = async name => {
        const answer = await agent(`${name} ${trace.length} ${Math.random()} ${Date.now()}`)
        log(`${answer}`)
        return trace.push(answer)
    }
    const racers = [ask('x'), ask('y'), agent('same'), agent('same')]
    await pipeline([1, 2, 3], n => ask(`first ${n}`), async (size, n) =>
        size % 2 ? ask(`odd ${n}`) : Promise.race(racers).then(won => ask(`after ${won}`)))
    return [trace, await Promise.all(racers)]
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    options = ["--appendfsync", "no"]
    with Fleet(tmp_path_factory.mktemp("fleet"), redis_options=options) as fleet:
        fleet.redis.client.hset("wfe:slots", "wfe.agents.default", 99)  # the test's own
        yield fleet


class Stage:
    """One run, with the test in the place of both its workers."""

    def __init__(self, fleet, store, scripts, run):
        self.fleet, self.store, self.scripts, self.run = fleet, store, scripts, run
        self.answered = []

    def claim(self, seq):
        return Claim(run_id=self.run.id, seq=seq, token=new_id(), worker_id="test", worker="test")

    async def take_script(self):
        self.script_claim = claim = self.claim(SCRIPT_JOB)
        claimed = await self.store.jobs.claim_run(claim)
        if claimed:
            self.driver = asyncio.create_task(
                drive(self.store, self.scripts, Settings(), claim, claimed)
            )

    async def crash(self):
        self.driver.cancel()
        with suppress(asyncio.CancelledError):
            await self.driver
        await self.store.jobs.release(self.script_claim, "crashed", is_loss=False)
        await self.take_script()

    async def answer_one(self, choice):
        """False once the run has ended."""
        jobs = f"wfe:{{{self.run.id}}}:jobs"
        await until(lambda: self.fleet.redis.client.hlen(jobs) != 1 or self.driver.done())
        seqs = sorted(int(seq) for seq in self.fleet.redis.client.hkeys(jobs))[1:]
        if seqs:
            claim = self.claim(seqs[choice % len(seqs)])
            call = (await self.store.jobs.claim_call(claim)).call
            self.answered.append(call.prompt)
            ending = CallResult(outcome="completed", value=json.dumps(f"{call.seq}: {call.prompt}"))
            await self.store.jobs.finish(claim, ending)
        return bool(seqs)

    async def play(self, moves):
        await self.take_script()
        for choice, crashes in moves:
            await self.answer_one(choice)
            if crashes:
                await self.crash()
        while await self.answer_one(0):
            pass
        return await self.run.result()


moves = st.lists(st.tuples(st.integers(0, 9), st.booleans()), max_size=10)


@settings(max_examples=15)
@given(moves, moves)
def test_replay_and_resume_agree_with_the_first_execution(fleet, first_moves, second_moves):
    async def scenario():
        async with fleet.engine(max_concurrent_agents=99) as engine, ScriptPool() as scripts:
            run = await engine.start(SCRIPT, meta=META, subagent_provider="echo")
            first = Stage(fleet, engine.store, scripts, run)
            result = await first.play(first_moves)
            assert result.stop_reason == "completed", result.error
            assert len(first.answered) == result.agents_started == 10
            assert [log.message for log in await events_of(run, "log")] == result.value[0]

            second = Stage(fleet, engine.store, scripts, await engine.resume(run.id))
            assert (await second.play(second_moves)).value == result.value
            assert second.answered == []

    asyncio.run(scenario())


async def test_a_replay_that_takes_another_path_stops_the_run(fleet):
    async with fleet.engine() as engine, ScriptPool() as scripts:
        run = await engine.start("await agent('a')", meta=META, subagent_provider="echo")
        stage = Stage(fleet, engine.store, scripts, run)
        await stage.take_script()
        digests = f"wfe:{{{run.id}}}:digests"
        await until(lambda: fleet.redis.client.exists(digests))
        fleet.redis.client.hset(digests, "1", "another call's")
        await stage.crash()
        assert "took another path" in (await run.result()).error
