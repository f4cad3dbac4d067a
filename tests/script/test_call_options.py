"""The options that bound, check and narrow one call, and `ask()`."""

import pytest

from tests.script.driver import CLOCK, SHARES_A_SANDBOX
from workflow_engine.script.messages import CallInput, Source

pytestmark = SHARES_A_SANDBOX


async def test_options_reach_the_call(run):
    options = """{verify: 'make', attempts: 2, allow: ['shell', 'write', 'shell'], maxTurns: 5,
        maxCost: 0.5, stallMs: 10, throws: true}"""
    [call] = (await run(f"await agent('a', {options})", may_shell=True)).calls
    assert (call.verify, call.attempts, call.allow) == ("make", 2, ["shell", "write"])
    assert (call.max_turns, call.max_cost, call.stall_ms) == (5, 0.5, 10)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("verify: 'make'", "--allow shell"),
        ("verify: 1", "must be a command"),
        ("attempts: 0", "whole number"),
        ("maxTurns: 1.5", "whole number"),
        ("maxCost: Infinity", "dollars"),
        ("allow: 'write'", "an array of rights"),
        ("allow: ['root']", 'holds "root"'),
        ("throws: 1", "true or false"),
    ],
)
async def test_a_wrong_option_is_refused(run, options, cause):
    assert cause in (await run(f"await agent('a', {{{options}}})")).threw.error


async def test_throws_turns_a_failure_into_an_ordinary_error(run):
    script = """return [
        await agent('a'),
        await agent('a', {throws: true}).catch(e => [e instanceof Error, e.kind, e.message]),
        await parallel([() => agent('a', {throws: true})])]"""
    done = await run(script, answer=lambda c: CallInput(CLOCK, c.seq, error="slow", kind="timeout"))
    assert done.value == [None, [True, "timeout", "slow"], [None]]
    assert done.drops == ["parallel() item 0: Error: slow (line 4 of main.js)"]


async def test_a_question_is_numbered_like_any_call(run):
    done = await run("await agent('a'); return ask('Go?', {schema: true, timeoutMs: 5})")
    assert done.value == "re: Go?"
    assert [(call.seq, call.kind) for call in done.calls] == [(1, "agent"), (2, "ask")]


@pytest.mark.parametrize("own", ["const ask = () => 1", "function ask() { return 1 }"])
async def test_a_script_may_have_its_own_ask(run, own):
    script = f"{own}; return ask()"
    assert (await run(script)).value == 1
    assert (await run("return workflow('w')", workflows={"w": Source.of(script)})).value == 1


async def test_a_run_under_the_first_rules_has_none_of_these(run):
    script = "return [typeof ask, await agent('a', {maxTurns: 1}).catch(error => error.code)]"
    assert (await run(script, rules=1)).value == ["undefined", "UNSUPPORTED_OPTION"]
