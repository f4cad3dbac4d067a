import json

import pytest

from tests.script.driver import CLOCK, HEADER, SHARES_A_SANDBOX, begin
from workflow_engine.core.calls import Call
from workflow_engine.script.messages import CallInput, Returned, TimerCleared, TimerInput, TimerSet

pytestmark = SHARES_A_SANDBOX


async def test_every_option_reaches_the_call(run):
    options = {"label": "L", "phase": "P", "schema": {"type": "string"}, "model": "m"}
    options |= {"provider": "v", "effort": "low", "isolation": "worktree", "pool": "gpu"}
    given = options | {"agentType": "Plan", "timeoutMs": 1.5}
    done = await run("return agent('hi', args)", args=given)
    assert done.calls == [Call(seq=1, prompt="hi", agent_type="Plan", timeout_ms=2, **options)]
    assert done.value == "re: hi"


@pytest.mark.parametrize(
    ("prompt", "label"),
    [
        ("first\r\nsecond", "first"),
        ("x" * 48, "x" * 48),
        ("x" * 49, "x" * 47 + "…"),
        ("😀" * 48, "😀" * 48),
        ("😀" * 49, "😀" * 47 + "…"),
    ],
)
async def test_the_default_label_is_the_first_line_cut_to_48_characters(run, prompt, label):
    assert (await run("await agent(args)", args=prompt)).calls[0].label == label


async def test_a_phase_labels_later_calls_that_name_none(run):
    done = await run("agent('a'); phase('P'); agent('b'); await agent('c', {phase: 'Q'})")
    assert [call.phase for call in done.calls] == [None, "P", "Q"]


@pytest.mark.parametrize(
    ("misuse", "code", "words"),
    [
        ("agent('')", "INVALID_ARGUMENT", "agent() requires a non-empty prompt string"),
        ("agent('x', null)", "INVALID_ARGUMENT", "plain object"),
        ("agent('x', {label: 3})", "INVALID_ARGUMENT", '"label" must be a string'),
        ("agent('x', {model: undefined})", "INVALID_ARGUMENT", '"model"'),
        ("agent('x', {timeoutMs: NaN})", "INVALID_ARGUMENT", "milliseconds"),
        ("agent('x', {isolation: 'vm'})", "INVALID_ARGUMENT", "worktree"),
        ("agent('x', {toString: 1})", "UNSUPPORTED_OPTION", "toString"),
        ("agent('x', {schema: {a: {b() {}}}})", "INVALID_ARGUMENT", "schema.a.b"),
        ("agent('x', {schema: {type: 'objekt'}})", "UNSUPPORTED_SCHEMA", "objekt"),
        ("agent('x', {schema: []})", "UNSUPPORTED_SCHEMA", "an array"),
        ("shell('ls')", "INVALID_ARGUMENT", "--allow shell"),
        ("parallel([() => 1, Promise.resolve()])", "INVALID_ARGUMENT", "item 1 is a promise"),
        ("parallel(new Set())", "INVALID_ARGUMENT", "array"),
        ("pipeline([1])", "INVALID_ARGUMENT", "stage"),
        ("pipeline([1], null)", "INVALID_ARGUMENT", "stage 0"),
        ("pipeline([1], () => parallel([() => log(1)]))", "INVALID_ARGUMENT", "log()"),
        ("phase('')", "INVALID_ARGUMENT", "phase()"),
        ("setTimeout('code')", "INVALID_ARGUMENT", "function"),
        ("workflow('missing')", "INVALID_ARGUMENT", '"missing"'),
    ],
)
async def test_misuse_names_its_cause_and_line(run, misuse, code, words):
    done = await run(f"\nawait {misuse}")
    assert done.threw.error_code == code
    assert words in done.threw.error
    assert done.threw.error.endswith("(line 2 of main.js)")
    assert done.calls == done.drops == []


async def test_a_refused_call_takes_no_number(run):
    done = await run("await agent('x', {schema: {type: 1}}).catch(() => {}); await agent('y')")
    assert [(call.seq, call.prompt) for call in done.calls] == [(1, "y")]


async def test_a_call_that_ends_in_an_error_rejects_with_a_real_workflow_error(run):
    def broken(call):
        return CallInput(CLOCK, call.seq, error_code="AGENT_RESULT", error="no quota")

    script = "return agent('x').catch(e => [e.name, e.code, e.fatal, e instanceof Error])"
    assert (await run(script, answer=broken)).value == ["WorkflowError", "AGENT_RESULT", True, True]
    threw = (await run("\nawait parallel([() => agent('x')])", answer=broken)).threw
    assert (threw.error, threw.error_code) == ("no quota (line 2 of main.js)", "AGENT_RESULT")


async def test_a_workflow_error_cannot_be_forged_or_disarmed(run):
    done = await run("""
        const real = await agent('').catch(e => e)
        const forged = [Object.assign(new real.constructor('x'), real), Object.create(real)]
        log(JSON.stringify(await parallel(forged.map(e => () => { throw e }))))
        await parallel([() => { throw Object.assign(real, {fatal: false, code: 'OTHER'}) }])
    """)
    assert done.narration == ["[null,null]"]
    assert done.threw.error_code == "INVALID_ARGUMENT"


async def test_a_refusal_that_nothing_awaited_is_a_warning_on_the_result(run):
    dropped = await run("agent('x', {modle: 1}); return 1")
    seen_late = await run("const p = agent(''); await agent('x'); try { await p } catch {}")
    assert "modle" in dropped.outputs[-1].warning
    assert seen_late.outputs[-1] == Returned("null")


async def test_each_item_lost_to_a_throw_is_reported_once(run):
    done = await run("""return pipeline([1, 2, 3],
        x => { if (x === 2) throw Error('no'); return x === 3 ? null : x },
        (previous, item, index) => [previous, item, index])""")
    assert done.value == [[1, 1, 0], None, [None, 3, 2]]
    assert done.drops == ["pipeline() item 1: Error: no (line 2 of main.js)"]


async def test_a_pipeline_item_moves_on_while_others_wait(scripts):
    process = await scripts.open()
    await process.step([begin("return pipeline(['a', 'b'], x => agent(x), x => agent(x))")])
    [called] = await process.step([CallInput(CLOCK, 2, '"b2"')])
    process.close()
    assert (called.call.seq, called.call.prompt) == (3, "b2")


async def test_hooks_are_globals_that_a_script_may_shadow(run):
    done = await run("const args = 2, log = 3; return [args, log, globalThis.args]", args=1)
    assert done.value == [2, 3, 1]


async def test_hooks_work_after_a_script_breaks_the_built_ins(run):
    done = await run("""
        const broken = () => { throw 'broken' }
        JSON.stringify = JSON.parse = Object.keys = Array.isArray = Promise.all = broken
        Object.prototype.toJSON = Array.prototype.push = Array.prototype.map = broken
        Array.prototype[Symbol.iterator] = String.prototype.slice = WeakMap.prototype.get = broken
        log('fine')
        return parallel([() => agent('x', {schema: {enum: [1]}}), broken])
    """)
    assert (done.value, done.narration) == (["re: x", None], ["fine"])


async def test_shell_calls_share_the_sequence(run):
    done = await run("agent('a'); await shell('ls', {timeoutMs: 5})", may_shell=True)
    assert done.calls[1] == Call(seq=2, kind="shell", prompt="ls", label="ls", timeout_ms=5)
    refused = await run("await shell('ls', {model: 'm'})", may_shell=True)
    assert refused.threw.error_code == "UNSUPPORTED_OPTION"


async def test_the_budget_counts_results_given_and_then_refuses_agents(run):
    script = "for (;;) { log(`${budget.spent()} ${budget.remaining()}`); await agent('x') }"
    done = await run(script, budget=15)
    assert done.narration == ["0 15", "10 5", "20 0"]
    assert done.threw.error_code == "BUDGET_EXCEEDED"
    unset = await run("return [budget.total, budget.remaining() === Infinity]")
    assert unset.value == [None, True]


async def test_a_timer_names_the_input_that_set_it_and_a_cleared_one_stays_silent(scripts):
    script = """await agent('x')
        clearTimeout(setTimeout(() => log('cleared'), -1))
        return new Promise(resolve => setTimeout(resolve, 99.5, 'woke'))"""
    process = await scripts.open()
    outputs = await process.step([begin(script), CallInput(CLOCK, 1)])
    assert outputs[1:] == [TimerSet(1, 0, 1), TimerCleared(1), TimerSet(2, 100, 1)]
    fired = [TimerInput(CLOCK, 1), TimerInput(CLOCK, 2)]
    assert await process.step(fired) == [Returned('"woke"')]
    process.close()


@pytest.mark.parametrize("defer", ["setTimeout", "queueMicrotask"])
async def test_a_throw_in_a_callback_ends_the_run(run, defer):
    done = await run(f"{defer}(() => {{ throw Error('late') }}); await agent('x')")
    assert done.threw.error == "Error: late (line 1 of main.js)"


async def test_console_narrates_any_value(run):
    done = await run("""const loop = {n: 1n}; loop.self = loop
        console.log('%s of %d', 'one', 2, loop, [undefined, 'a'], new Map([[1, new Set([2])]]))
        console.error(new TypeError('bad')); console.log(undefined); console.log()""")
    assert done.narration == [
        'one of 2 {"n": 1n, "self": [Circular]} [undefined, "a"] Map {1: Set {2}}',
        "TypeError: bad (line 3 of main.js)",
        "undefined",
        "",
    ]


async def test_half_an_emoji_is_mended_everywhere_but_in_the_result(run):
    done = await run("""const half = '😀'.slice(0, 1)
        phase(half); log(half)
        await agent(half, {model: half, schema: {properties: {[half]: {const: half}}}})
        await parallel([() => { throw half }])
        return half""")
    mark = "\ufffd"
    schema = {"properties": {mark: {"const": mark}}}
    call = Call(seq=1, prompt=mark, label=mark, phase=mark, model=mark, schema=schema)
    assert (done.calls, done.narration) == ([call], [mark, mark])
    assert done.drops == [f"parallel() item 0: {mark}"]
    assert done.outputs[-1].value == json.dumps("\ud83d")
    assert (await run("throw '😀'.slice(0, 1)")).threw.error == mark


async def test_a_saved_script_keeps_its_lines_and_its_meta(run):
    text = f"\ufeff#!/bin/wfe\n/* a\n note */\n{HEADER}log(meta.name + '\0')\nnull.x"
    done = await run(text.replace("\n", "\r\n"))
    assert done.narration == ["saved\0"]
    assert done.threw.error.endswith("(line 6 of main.js)")
