import asyncio
import csv
import io
import json

import pytest

from tests.support.lab import Lab
from workflow_engine.cli.export import csv_line


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+A1", "@SUM(A1)", "\t=1", " =1", "\r1"])
def test_text_that_a_spreadsheet_would_run_is_marked_as_text(text):
    assert next(csv.reader([csv_line([text, -1, "a=1"])])) == [f"'{text}", "-1", "a=1"]


def test_a_failed_run_is_exported_in_the_order_of_its_calls(lab):
    script = """phase('A')
        await parallel([() => agent('sleep 0.2; printf "é,\\\\n2"', {label: 'slow'}),
                        () => agent('exit 1')])
        await agent(`echo '{"a": 1}'`, {phase: 'B', label: '=b', schema: {type: 'object'}})
        throw new Error('no')"""
    run_id = json.loads(lab.run(script, "--provider", "sh", "--json").stdout)["runId"]

    text = lab.wfe("export", run_id, "--format", "csv", "--bom").stdout
    header, slow, failed, last = csv.reader(io.StringIO(text))
    assert header == ["\ufeffseq", "label", "phase", "outcome", "value", "error"]
    assert slow == ["1", "slow", "A", "completed", "é,\n2", ""]
    assert failed[:5] == ["2", "exit 1", "A", "failed", ""] and failed[5]
    assert last == ["3", "'=b", "B", "completed", '{"a": 1}', ""]
    assert json.loads(lab.wfe("export", run_id, "--phase", "B").stdout) == {
        "seq": 3,
        "label": "=b",
        "phase": "B",
        "outcome": "completed",
        "value": {"a": 1},
        "error": None,
    }


async def test_rows_can_be_had_while_the_run_is_going(fleet, engine, gates, start_gated, tmp_path):
    fleet.add_worker()
    run = await start_gated("await parallel([() => gated('a'), () => gated('b')])")
    lab = Lab(tmp_path / "client", WFE_REDIS_URL=engine.settings.redis_url)
    with lab.spawn("export", run.id, "--follow") as follower:
        try:
            gates.open("b")
            assert json.loads(await asyncio.to_thread(follower.stdout.readline))["value"] == "b"
            assert [row.value async for row in run.export()] == ["b"]
        finally:
            gates.open()
        assert json.loads(await asyncio.to_thread(follower.stdout.read))["value"] == "a"
    assert follower.returncode == 0
    assert [row.value async for row in run.export()] == ["a", "b"]
