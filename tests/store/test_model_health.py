"""The transitions that keep a model's limits and health. Each is sent twice."""

import pytest

from tests.store import test_transitions
from tests.store.test_transitions import server, stage, store  # noqa: F401
from workflow_engine.core.errors import WorkflowError
from workflow_engine.runtime.calls import model_gate
from workflow_engine.store.rate_limits import ModelLimit, RateLimitStore, Setback

# ruff: noqa: F811

LIMIT = ModelLimit(id="m", name="m", max_concurrent=0, gap_ms=0)
DOWN = Setback(kind="unavailable", cause="HTTP 529", retry_after=50)
PAUSE = "wfe:rate-limit:m:pause"


@pytest.fixture
def limits(store, monkeypatch):
    turn = {"wfe:rate-limit:m:request"}  # A repeat only costs a later turn.
    monkeypatch.setitem(test_transitions.MAY_CHANGE, "open_request", turn)
    return RateLimitStore(store.jobs)


async def claims(stage, count):
    run = await stage(count)
    return [await run.claim(seq + 1) for seq in range(count)]


async def answer(limits, claim):
    assert await limits.open_request(claim, LIMIT, has_waited=True) is None
    await limits.close_request(claim, LIMIT, is_answered=True)


async def test_open_request_keeps_to_the_limit_until_one_closes(stage, limits):
    first, second = await claims(stage, 2)
    limit = ModelLimit(id="m", name="m", max_concurrent=1, gap_ms=0)
    assert await limits.open_request(first, limit) is None
    assert (await limits.open_request(second, limit)).kind == "full"
    await limits.close_request(first, limit, is_answered=False)
    assert await limits.open_request(second, limit) is None


async def test_setback_counts_against_a_call_only_while_others_succeed(stage, limits):
    failing, other = await claims(stage, 2)
    assert [(await limits.report_setback(failing, LIMIT, DOWN)).strikes for _ in "ab"] == [1, 1]
    await answer(limits, other)
    standing = await limits.report_setback(failing, LIMIT, DOWN)
    assert (standing.strikes, standing.others_succeed, standing.is_down) == (2, True, False)


async def test_close_request_ends_an_outage_if_its_one_probe_is_answered(stage, limits, server):
    prober, other = await claims(stage, 2)
    for _ in range(3):
        await limits.report_setback(prober, LIMIT, DOWN)
    hold = await limits.open_request(other, LIMIT)
    assert (hold.kind, hold.holdup) == ("down", "m is not answering (HTTP 529)")
    server.client.delete(PAUSE)
    assert await limits.open_request(prober, LIMIT) is None
    server.client.set(PAUSE, 10**13)  # However slow this machine is, the others still wait.
    assert (await limits.open_request(other, LIMIT)).kind == "down"
    await limits.close_request(prober, LIMIT, is_answered=True)
    assert await limits.open_request(other, LIMIT) is None


async def test_a_429_narrows_the_limit_and_an_answer_widens_it(stage, limits, server):
    first, second = await claims(stage, 2)
    standing = await limits.report_setback(first, LIMIT, Setback(kind="busy", retry_after=50))
    assert (standing.failures, standing.strikes) == (0, 0)
    server.client.delete(PAUSE)
    assert await limits.open_request(first, LIMIT) is None
    server.client.delete(PAUSE)
    assert (await limits.open_request(second, LIMIT)).kind == "full"
    await limits.close_request(first, LIMIT, is_answered=True)
    for claim in (first, second):
        assert await limits.open_request(claim, LIMIT, has_waited=True) is None


async def test_a_run_stops_once_its_model_has_long_been_silent(stage, limits, monkeypatch):
    [claim] = await claims(stage, 1)
    for _ in range(3):
        await limits.report_setback(claim, LIMIT, DOWN)
    assert (await model_gate.pass_gate(limits, claim, LIMIT, sleep=None)).kind == "down"
    monkeypatch.setattr(model_gate, "MAX_SILENCE_SECONDS", 0)
    with pytest.raises(WorkflowError, match=r"no answer has come for an hour.*HTTP 529.*resume"):
        await model_gate.pass_gate(limits, claim, LIMIT, sleep=None)
