"""The syntax check and the header, neither of which runs a script."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.script.driver import HEADER
from workflow_engine.core.errors import WorkflowError
from workflow_engine.script.source import check_syntax, read_header


def test_a_script_that_parses_is_not_run():
    assert check_syntax("for (;;); return await 1 // no newline") is None
    assert check_syntax(f"// above\n{HEADER}throw 1") is None


@pytest.mark.parametrize(
    ("text", "words", "line"),
    [
        ("1\nconst x = ;", "unexpected token", 2),
        (f"{HEADER}\r\nif (", "SyntaxError", 3),
        ("1\nconst r = /(/\n3\n4", "SyntaxError", 2),
        ("import fs from 'fs'", "not a module", 1),
        (f"1\n{HEADER}", "first statement", 2),
        ("}); for (;;); (async () => {", "SyntaxError", 1),
        ("}\nfunction other() {", "SyntaxError", 2),
        ("\n'\udc80'", "UTF-8", 2),
    ],
)
def test_a_syntax_error_names_its_line(text, words, line):
    with pytest.raises(WorkflowError) as refusal:
        check_syntax(text)
    assert refusal.value.code == "SCRIPT_PARSE"
    assert refusal.value.message.startswith("workflow script does not parse: ")
    assert words in refusal.value.message
    assert f"(line {line})" in refusal.value.message


@pytest.mark.parametrize("text", ["", f"// {HEADER}", f"/* */ 1; /* */ {HEADER}", f"`\n{HEADER}`"])
def test_a_bare_body_has_no_header(text):
    assert read_header(text) is None


def test_a_header_may_use_any_spelling_of_a_literal():
    text = r"""// above
        export const meta = { // inside
          name: 'a\x41\u{1F600}\n' + `b` + "\"", 'quoted': [-1, 0x10, 1_0.5, null, (true),],
        }
        return 1"""
    assert read_header("\ufeff" + text.replace("\n", "\r\n")) == {
        "name": 'aA😀\nb"',
        "quoted": [-1, 16, 10.5, None, True],
    }


@pytest.mark.parametrize(
    "member", ["a: f()", "a: `${b}`", "...b", "b", "[b]: 1", "a: [, 1]", "a() {}"]
)
def test_a_header_that_computes_is_refused_with_its_line(member):
    with pytest.raises(WorkflowError, match=r"^invalid meta: .*\(line 2\)") as refusal:
        read_header(f"export const meta = {{\n{member}\n}}")
    assert refusal.value.code == "META_INVALID"


@settings(derandomize=True, deadline=None)
@given(
    st.dictionaries(st.text(), st.lists(st.text() | st.integers(-(2**53), 2**53))), st.booleans()
)
def test_any_json_object_reads_back_as_itself(value, escaped):
    assert read_header(f"export const meta = {json.dumps(value, ensure_ascii=escaped)}") == value
