"""Each transition is sent with only the part of the Lua library that it needs."""

import re
from pathlib import Path

import pytest

from workflow_engine import store
from workflow_engine.store.lua_scripts import library, script_of

TRANSITIONS = sorted(path.stem for path in Path(store.__file__).with_name("lua").glob("*.lua"))


def functions_in(source):
    return set(re.findall(rb"\bfunction (\w+)\(", source))


@pytest.mark.parametrize("name", TRANSITIONS)
def test_no_function_that_a_transition_calls_is_left_out(name):
    source, _ = script_of(name)
    called = set(re.findall(rb"(?<![.\w])(\w+)\(", source))
    assert called & functions_in(library()) <= functions_in(source)


def test_a_read_does_without_the_functions_that_end_calls():
    assert b"end_call" in functions_in(script_of("finish")[0]) - functions_in(
        script_of("read_run")[0]
    )
