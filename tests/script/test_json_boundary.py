import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.script.driver import HEADER, SHARES_A_SANDBOX

pytestmark = SHARES_A_SANDBOX

JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(-1e15, 1e15) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.just("__proto__"), inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(value=JSON)
async def test_any_json_value_crosses_both_ways_unchanged(run, value):
    assert (await run("return args", args=[value])).value == [value]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("{a: {f() {}}}", "result.a.f is a function"),
        ("{'a b': [1, undefined]}", 'result["a b"][1] is undefined'),
        ("[0 / 0]", "result[0] is NaN"),
        ("1n", "result is a bigint"),
        ("[Symbol()]", "result[0] is a symbol"),
        ("{[Symbol()]: 1}", "result has a symbol key"),
        ("{at: new Date(0)}", "result.at is not a plain object (Date)"),
        ("[Promise.resolve()]", "result[0] is a promise; await it"),
        ("[1, , 3]", "result[1] is a hole"),
        ("/a/.exec('a')", "result.index is an extra property"),
        ("(a => a.self = a)({})", "result.self is circular"),
        ("{get v() { throw Error('inside') }}", "result.v threw when it was read: Error: inside"),
    ],
)
async def test_a_result_that_is_not_json_is_refused_with_its_path(run, value, words):
    threw = (await run(f"return {value}")).threw
    assert threw.error_code == "RESULT_UNSERIALIZABLE"
    assert words in threw.error


@pytest.mark.parametrize("item", ["0", "[]"])
async def test_a_result_of_many_small_items_needs_little_more_memory_than_it_holds(run, item):
    count = 300_000  # 5 MB as an array
    limits = {"script_memory_bytes": 16 * 2**20}
    done = await run(f"return Array({count}).fill({item})", limits=limits)
    is_whole = done.value == [json.loads(item)] * count
    assert is_whole


async def test_what_arrays_inherit_is_no_extra_property(run):
    assert (await run("Array.prototype.last = () => 1; return [1]")).value == [1]


async def test_shared_references_and_bare_objects_are_json(run):
    done = await run("const a = {__proto__: null, x: 1}; return [a, a]")
    assert done.value == [{"x": 1}, {"x": 1}]


async def test_a_saved_script_treats_undefined_as_json_stringify_does(run):
    body = """await agent('x', {model: undefined, other: undefined, schema: {title: undefined}})
        return {gone: undefined, list: [undefined]}"""
    done = await run(HEADER + body)
    assert (done.calls[0].model, done.calls[0].schema) == (None, {})
    assert done.value == {"list": [None]}
