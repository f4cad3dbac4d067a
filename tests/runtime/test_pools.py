"""Routing calls to particular machines, and saying so when there are none."""

import json
from importlib.metadata import version

from tests.support.lab import META
from tests.support.waiting import events_of


async def test_pools_route_a_runs_calls_or_one_call(fleet, engine):
    usual, special = fleet.add_worker(), fleet.add_worker("--role", "agents", "--pool", "gpu")
    script = "await agent('a'); await agent('b', {pool: args})"
    for run_pool, call_pool, workers in [
        (None, "gpu", [usual, special]),
        ("gpu", "default", [special, usual]),
    ]:
        options = {"pool": run_pool, "args": call_pool, "subagent_provider": "echo"}
        run = await engine.start(script, meta=META, **options)
        await run.result()
        assert [end.worker for end in await events_of(run, "agent-end")] == [
            w.name for w in workers
        ]
    logged = [json.loads(line) for line in usual.logs().splitlines()]
    assert "claimed" in [line["message"] for line in logged if line.get("runId") == run.id]


def test_a_run_that_nobody_can_serve_says_so(fleet):
    lab = fleet.lab
    script = lab.write("s.js", "return await agent('x', {pool: 'gpu'})")
    with lab.spawn("run", script, "--provider", "echo") as process:
        assert "no live worker serves wfe.runs.default" in process.stderr.readline()
        worker = fleet.add_worker("--concurrency", 3)
        assert any("wfe worker --role agents --pool gpu" in line for line in process.stderr)

        report = lab.json("workers")
        assert {"name": "wfe.agents.gpu", "slots": 0, "open": 1} in report["queues"]
        row = f"{worker.name}  {version('workflow-engine')}    default  3 agents, 1,000 runs"
        assert row in lab.wfe("workers").stdout

        fleet.add_worker("--pool", "gpu")
        assert process.stdout.read() == "x\n"
