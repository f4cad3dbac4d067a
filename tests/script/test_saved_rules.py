"""What sets a saved script apart from a bare body, and from one stored under the first rules."""

import pytest

from tests.script.driver import HEADER, SHARES_A_SANDBOX
from workflow_engine.script.messages import Skipped, Source

pytestmark = SHARES_A_SANDBOX

FILTER = "return pipeline([null, 1, 2], x => x === 1 ? null : x, x => `ran ${x}`, x => x)"
UNFILTERED = ["ran null", "ran null", "ran 2"]


async def test_each_skipped_item_is_reported_once_and_is_no_drop(run):
    done = await run(HEADER + FILTER)
    assert done.value == [None, None, "ran 2"]
    assert (done.outputs.count(Skipped()), done.drops) == (2, [])


async def test_null_flows_on_in_a_bare_body_and_under_the_first_rules(run):
    assert (await run(FILTER)).value == UNFILTERED
    assert (await run(HEADER + FILTER, rules=1)).value == UNFILTERED


@pytest.mark.parametrize(
    "body", ["log(1)", "phase(1)", "await agent('a', {model: null})", "return NaN", "Intl"]
)
async def test_what_the_first_rules_refused_they_still_refuse(run, body):
    assert (await run(HEADER + body, rules=1)).threw.error


async def test_a_nested_script_keeps_the_rules_of_its_own_form(run):
    workflows = {"bare": Source.of(FILTER), "saved": Source.of(HEADER + FILTER)}
    for header in ("", HEADER):
        script = header + "return [await workflow('bare'), await workflow('saved')]"
        assert (await run(script, workflows=workflows)).value == [UNFILTERED, [None, None, "ran 2"]]


async def test_a_result_keeps_the_content_of_sets_maps_and_errors(run):
    body = """return [new Set([new Map([['k', NaN]])]), new Map([[1, 2]]), new Date(0),
        Object.assign(new TypeError('no'), {code: 7}), {toJSON: key => key}, new Number(1)]"""
    error = {"name": "TypeError", "message": "no", "code": 7}
    expected = [[{"k": None}], [[1, 2]], "1970-01-01T00:00:00.000Z", error, "4", 1]
    assert (await run(HEADER + body)).value == expected
    cycle = await run(HEADER + "const set = new Set(); return set.add(set)")
    assert "circular" in cycle.threw.error


async def test_an_ignored_option_is_warned_of_once(run):
    done = await run(HEADER + "for (const n of [1, 2]) await agent('a', {modle: n})")
    [warning] = done.narration
    assert warning.startswith('warning: ignored: agent() has no option "modle"')
    assert len(done.calls) == 2


@pytest.mark.parametrize("option", ["allow: false", "maxCost: '1'", "disallowedTools: 'Bash'"])
async def test_a_wrong_guard_is_never_ignored(run, option):
    done = await run(f"{HEADER}await agent('a', {{{option}}})")
    assert (done.threw.error_code, done.calls) == ("INVALID_ARGUMENT", [])
