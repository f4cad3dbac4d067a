"""With no WFE_REDIS_URL: a Redis and a worker that start and stop by themselves."""

import json
import sys
from contextlib import suppress

import psutil
import pytest

import workflow_engine
from tests.support.gates import SHELL_PROVIDER
from tests.support.invariant import check_ledger
from tests.support.lab import META, Lab
from tests.support.waiting import is_gone, wait_until

pytestmark = pytest.mark.slow

TWO_CALLS = "return [await agent('echo $$'), await gated('a')]"


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "lab", 'provider = "sh"' + SHELL_PROVIDER)


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def named(processes, text):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if text in " ".join(process.cmdline()[:4]):
                return process
    raise AssertionError(f"no {text} among {processes}")


def wait_for_exit(processes):
    wait_until(lambda: all(map(is_gone, processes)), f"{processes} to exit")


def test_the_blocking_call_runs_a_script():
    script = "return await agent(args.text)"
    result = workflow_engine.run(script, meta=META, args={"text": "hi"}, subagent_provider="echo")
    assert (result.stop_reason, result.value, result.agents_started) == ("completed", "hi", 1)


@pytest.mark.long
def test_pruning_frees_the_disk_and_keeps_the_other_runs(tmp_path):
    def megabytes():
        return sum(file.stat().st_size for file in tmp_path.rglob("*.aof")) // 10**6

    lab = Lab(tmp_path / "lab", 'provider = "echo"', WFE_HOME=str(tmp_path / "home"))
    large, small = [
        json.loads(lab.wfe("run", lab.write("s.js", script), "--json").stdout)["runId"]
        for script in ("await agent('x'.repeat(10e6))", "return await agent('kept')")
    ]
    assert megabytes() >= 20
    lab.wfe("prune", large)
    assert megabytes() == 0
    assert "kept" in lab.wfe("result", small).stdout


def test_two_folders_share_a_redis_but_never_their_calls(tmp_path, gates):
    processes = {}
    for name in ("left", "right"):
        lab = Lab(tmp_path / name, WFE_HOME=str(tmp_path / "home"))
        del lab.env["WFE_CONFIG"]
        table = f'kind = "command"\ncommand = ["env", "SIDE={name}", "sh"]'
        lab.write("wfe.toml", f'provider = "mine"\n[providers.mine]\n{table}')
        lab.wfe("trust")
        script = f"""await gated('{name}')
            return await parallel(Array(40).fill(() => agent('echo $SIDE')))"""
        processes[name] = lab.spawn("run", lab.write("s.js", gates.prelude + script))
    wait_until(lambda: len(gates.counts()) == 2)
    started = [child for process in processes.values() for child in descendants(process)]
    gates.open()

    for name, process in processes.items():
        assert json.loads(process.communicate()[0]) == [name] * 40
    assert len(started) >= 6
    wait_for_exit(started)
    assert len(lab.json("list")) == 2


def test_a_killed_run_is_interrupted_and_resumes_without_paying_twice(lab, gates):
    with lab.spawn("run", lab.write("s.js", gates.prelude + TWO_CALLS)) as process:
        wait_until(gates.counts)
        started = descendants(process)
        process.kill()
    wait_for_exit(started)

    [listed] = lab.json("list")
    assert listed["status"] == "interrupted"
    waited = lab.wfe("result", listed["runId"], "--wait")
    assert waited.returncode == 1 and f"wfe resume {listed['runId']}" in waited.stderr
    check_ledger(lab.events(listed["runId"]))

    gates.open()
    first_answer = lab.json("show", listed["runId"], 1)["answer"]
    assert lab.json("resume", listed["runId"])["value"] == [first_answer, "a"]


def test_a_detached_run_finishes_alone_and_then_leaves_nothing(lab, gates):
    run_id = lab.json("run", lab.write("s.js", gates.prelude + TWO_CALLS), "--detach")["runId"]
    [call] = wait_until(gates.still_running)
    worker = named(psutil.Process(call).parents(), "worker_main")
    started = [worker, *worker.children(recursive=True)]
    gates.open()
    wait_for_exit(started)
    wait_until(lambda: not (lab.folder / "home/redis/redis.sock").exists())
    assert lab.json("result", run_id)["value"][1] == "a"


@pytest.mark.parametrize(("victim", "attempts"), [("worker_main", 2), ("redis-server", 1)])
def test_a_run_survives_the_death_of_its_worker_or_its_redis(lab, gates, victim, attempts):
    with lab.spawn("run", lab.write("s.js", gates.prelude + TWO_CALLS)) as process:
        wait_until(gates.counts)
        named(descendants(process), victim).kill()
        wait_until(lambda: gates.counts()["a"] == attempts)
        gates.open()
        stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert json.loads(stdout)[1] == "a"
    assert gates.counts()["a"] == attempts


def test_closing_the_engine_waits_for_its_runs(lab):
    program = """if True:
        import asyncio, workflow_engine
        async def main():
            async with workflow_engine.Engine() as engine:
                await engine.start("return agent('true')", meta=dict(name="n", description="d"))
        asyncio.run(main())"""
    assert psutil.Popen([sys.executable, "-c", program], env=lab.env).wait() == 0
    assert lab.json("list")[0]["status"] == "completed"


@pytest.mark.parametrize(
    "name", ["é deep #?" * 15, pytest.param("\udce9", marks=pytest.mark.linux)], ids=ascii
)
def test_an_odd_data_folder_works_and_the_current_folder_is_never_imported(tmp_path, name):
    lab = Lab(tmp_path, WFE_HOME=str(tmp_path / name))
    lab.write("celery.py", "raise SystemExit(7)")
    assert lab.run("return await agent('x')", "--provider", "echo").stdout == "x\n"


def test_a_data_folder_that_cannot_be_made_is_explained(tmp_path):
    lab = Lab(tmp_path, WFE_HOME=str(tmp_path / "settings.toml" / "home"))
    assert "set WFE_HOME" in lab.json("list")["error"]


def test_a_redis_that_cannot_start_is_explained(lab):
    lab.write("home/redis/appendonlydir/appendonly.aof.manifest", "damaged")
    assert "the embedded Redis did not start" in lab.json("list")["error"]
