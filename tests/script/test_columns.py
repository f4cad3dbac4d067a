import pytest

from workflow_engine import testing
from workflow_engine.script.analysis import analyse


@pytest.mark.parametrize(
    ("script", "columns"),
    [
        ("pipeline(args, row => agent(`${row.text}`, {label: row.id}))", {"text", "id"}),
        ("parallel(args.map((row, i) => () => agent('Rate ' + row.text)))", {"text"}),
        ("const rate = ({text, notes = ''}) => agent(text + notes); args.map(rate)", {"text"}),
        ("pipeline(args, row => agent(`${row.text} ${row.notes ?? ''}`))", {"text"}),
        ("pipeline(args, row => row.notes ? agent(row.notes) : null)", set()),
        ("pipeline(args, row => { row.n = 1; return agent(`${row.n}`) })", set()),
        ("pipeline(args, row => agent(row.toString()), row => agent(row.title))", set()),
        ("pipeline(args, row => others.map(row => agent(row.text)))", set()),
        ("pipeline(args.rows, row => agent(row.text))", set()),
        ("const args = []; pipeline(args, row => agent(row.text))", set()),
        ("pipeline(args); args.map(); args.map(() => 1); args.map(String); args.map`x`", set()),
    ],
)
def test_only_columns_that_are_taken_for_granted_are_needed(script, columns):
    assert analyse(script).columns.keys() == columns


def test_a_column_that_no_row_has_is_warned_of(caplog):
    script = "await pipeline(args, row =>\n agent(`${row.text}`, {label: row.id}))"
    testing.run(script, args=[{"Text": "a"}, {"Text": "b", "id": "2"}])
    assert caplog.messages == [
        "warning: script.js:2: no row of args has 'text', so it will be undefined; "
        "the first row has 'Text'"
    ]
