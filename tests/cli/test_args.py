import csv
import io
import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from workflow_engine import InvalidArgumentError
from workflow_engine.cli.args import parse_args, read_args
from workflow_engine.cli.tables import read_table

ROWS = [{"id": "007", "note": "a, b"}, {"id": "8", "note": "Zoë"}]


@pytest.fixture
def read(tmp_path):
    def read(name, content, format_name=None):
        (path := tmp_path / name).write_bytes(content.encode(errors="surrogateescape"))
        return read_args(path, format_name, 1000)

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'id,note\n007,"a, b"\n8,Zoë'),
        ("a.CSV", '\ufeffid,note\r\n007,"a, b"\r\n8,Zoë\r\n'),
        ("a.csv", "id;note\n007;a, b\n8;Zoë\n"),
        ("a.csv", "sep=;\nid;note\n007;a, b\n8;Zoë\n"),
        ("a.csv", '\n id , note,\n\n007,"a, b",\n,,\n8,Zoë,\n'),
        ("a.tsv", "id\tnote\n007\ta, b\n8\tZoë\n"),
        ("a.tsv", "id;note\n007;a, b\n8;Zoë\n"),
        ("a.csv", 'id, note\n007, "a, b"\n8, Zoë\n'),
        ("a.jsonl", '{"id": "007", "note": "a, b"}\n\n{"id": "8", "note": "Zoë"}\n'),
        ("a.txt", json.dumps(ROWS)),
    ],
)
def test_each_format_gives_the_same_rows(read, name, content):
    assert read(name, content) == ROWS


def test_a_format_that_is_given_beats_the_name(read):
    assert read("a.json", '{"a": 1}', "jsonl") == [{"a": 1}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'a,b\n"1\n1",2\n3\n', "line 4: the row has 1 cell, but the header on line 1"),
        ("a.csv", "a,b\n1,2,3\n", "line 2: the row has 3 cells"),
        ("a.csv", "Report\na,b\n1,2\n", "line 2: the row has 2 cells"),
        ("a.csv", "Report,\na,b\n1,2\n", "line 2: column 2 holds 'b', but has no name"),
        ("a.csv", "a,a\n1,2\n", "line 1: two columns are named 'a'"),
        ("a.csv", "a;b,c\n1;2,3\n", "line 1: the header holds both commas and semicolons"),
        ("a.csv", 'a,b\n1,2\n3,"4\n5,6\n', "line 3: a cell that starts with a double quote"),
        ("a.csv", "a,b\n1,2\na,b\n", "line 3: the row repeats the header"),
        ("a.csv", "a,b\n", "has no rows"),
        ("a.csv", "", "is empty"),
        ("a.csv", "a\n\udce9\n", "not UTF-8"),
        ("a.xlsx", "PK", "save its sheet as CSV"),
        ("a.jsonl", '1\n\n{"a":\n', "line 3 is not JSON"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(read, name, content, message):
    with pytest.raises(InvalidArgumentError, match=message):
        read(name, content)


@given(
    st.lists(st.tuples(st.text(), st.text()), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_every_cell_of_a_well_formed_table_arrives_unchanged(rows, separator, quoting):
    assume(all("".join(row).strip() and row != ("a", "b") for row in rows))
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("a", "b"), *rows])
    assert read_table(text.getvalue(), "t") == [{"a": a, "b": b} for a, b in rows]


@pytest.mark.parametrize(
    ("text", "value"),
    [("fix it", "fix it"), ("3 bugs", "3 bugs"), ("", ""), ("3", 3), ('"3"', "3"), ("[1]", [1])],
)
def test_args_are_json_or_else_text(text, value):
    assert parse_args(text) == value


@pytest.mark.parametrize("text", ["{a: 1}", " [1,", '"open'])
def test_args_that_start_like_json_must_be_json(text):
    with pytest.raises(InvalidArgumentError, match="--args is not JSON"):
        parse_args(text)


@pytest.mark.parametrize(
    ("piped", "args"),
    [('"a"\n"1"\n', [{"a": "1"}]), ("[1]\n[2]\n", [[1], [2]]), ('{\n"a": 1}', {"a": 1})],
)
def test_the_format_of_stdin_shows_in_its_text(lab, piped, args):
    with lab.write("piped", piped).open() as stdin:
        done = lab.run("return args", "--args-file", "-", stdin=stdin)
    assert json.loads(done.stdout) == args


def test_a_ragged_table_makes_no_run(lab):
    done = lab.run("await agent('x')", "--args-file", lab.write("t.csv", "a,b\n1\n"))
    assert (done.returncode, lab.json("list")) == (2, [])
    assert "t.csv, line 2" in done.stderr
