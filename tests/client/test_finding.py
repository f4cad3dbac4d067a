"""Runs are found by filters, and by the start of their ids."""

from importlib.metadata import version

import pytest

from tests.support.lab import META
from workflow_engine import WorkflowError
from workflow_engine.client.filters import RunFilter, find_runs


async def test_a_prefix_names_a_run_unless_it_is_ambiguous(engine):
    spec = await engine.plan("return 1", meta=META)
    for run_id in ("ab10000000000000", "ab20000000000000"):
        await engine.store.runs.start(run_id, spec, pool="default")

    assert (await engine.attach("ab1")).id == "ab10000000000000"
    with pytest.raises(WorkflowError, match=r"2 runs .* ab \(ab20+, ab10+\); give more"):
        await engine.attach("ab")
    for unknown in ("ab3", "", "*"):
        with pytest.raises(WorkflowError, match="there is no run"):
            await engine.attach(unknown)


async def test_runs_are_filtered(fleet, engine):
    fleet.add_worker()
    good = await engine.start("return 1", meta=META | {"name": "Audit"})
    bad = await engine.start("throw new Error('no paper')", meta=META, parent=good.id)
    partial = await engine.start("await agent('[[fail]]')", meta=META, parent="me")
    for run in (good, bad, partial):
        await run.result()

    for wanted, expected in [
        ({"name": "aud"}, [good]),
        ({"status": "error,cancelled"}, [bad]),
        ({"status": "failed"}, [partial, bad]),
        ({"parent": good.id[:8]}, [bad]),
        ({"parent": "me", "status": "completed"}, [partial]),
        ({"search": "PAPER"}, [bad]),
        ({"since": "1d"}, [partial, bad, good]),
        ({"since": "2999-01-01"}, []),
    ]:
        found = [run.run_id async for run in find_runs(engine, RunFilter(**wanted))]
        assert found == [run.id for run in expected], wanted

    listed = fleet.lab.json("list", "--name", "test", "--since", "1h", "--parent", "me")
    assert [run["runId"] for run in listed] == [partial.id]
    assert "no status; use queued" in fleet.lab.wfe("list", "--status", "fine").stderr
    assert "no age or time" in fleet.lab.wfe("list", "--since", "lately").stderr
    assert version("workflow-engine") in fleet.lab.wfe("workers").stdout
