import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.limits import Limits
from workflow_engine.core.values import encode_value

texts = st.text() | st.sampled_from(["\ud83d", "a\udc00\\", "\0"])
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**53), 2**53)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
)


@given(values)
def test_a_json_value_is_stored_as_utf8_and_read_back_the_same(value):
    assert json.loads(encode_value(value, "args", Limits()).encode()) == value


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"ids": [1, 2**53 + 1]}, "args.ids[1] is an integer that JavaScript would round"),
        ([float("inf")], "args[0] is inf"),
        ({"a": {1: 2}}, "args.a has a key that is not a string"),
        ({"a": {1}}, "args.a is a set"),
        (cycle(), "args holds itself"),
    ],
)
def test_what_a_script_could_not_read_back_is_refused_by_its_path(value, text):
    with pytest.raises(WorkflowError) as refusal:
        encode_value(value, "args", Limits())
    assert refusal.value.message.startswith(text)


def test_limits_hold_to_the_byte_and_the_level():
    limits = Limits(max_value_bytes=6, max_value_depth=2)
    assert encode_value("éé", "args", limits) == '"éé"'
    assert encode_value([[1]], "args", limits) == "[[1]]"
    for value, setting in [("ééx", "max_value_bytes"), ([[[]]], "max_value_depth")]:
        with pytest.raises(WorkflowError, match=setting):
            encode_value(value, "args", limits)


def test_nobody_is_told_to_raise_a_limit_that_is_at_its_ceiling():
    with pytest.raises(WorkflowError, match="split it among several runs"):
        encode_value("x" * 2**26, "args", Limits().sized_for(100_000))
    with pytest.raises(WorkflowError, match=r"flatten it$"):
        encode_value(cycle(), "args", Limits(max_value_depth=500))


def test_a_large_cap_in_the_settings_raises_the_other_limits_as_the_flag_does():
    configured = Limits(max_total_agents=100_000)
    assert configured.sized_for(100_000).max_items_per_call == 100_000
