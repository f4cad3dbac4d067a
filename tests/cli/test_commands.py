"""The `wfe` command against a fleet."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support.fleet import Fleet
from tests.support.gates import SHELL_PROVIDER
from tests.support.lab import Lab
from tests.support.nodes import WFE, free_port
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shared_fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("fleet"), 'provider = "sh"' + SHELL_PROVIDER) as fleet:
        fleet.add_worker()
        yield fleet


@pytest.fixture
def lab(shared_fleet, tmp_path):
    return Lab(tmp_path / "lab", WFE_REDIS_URL=shared_fleet.redis.url)


def test_help_imports_nothing_heavy():
    code = "import sys, workflow_engine.cli.dispatch; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"celery", "redis", "pydantic", "asyncio", "rich"} & set(modules)


def test_the_result_goes_to_stdout_and_progress_to_stderr(lab):
    done = lab.run("phase('Greet'); return await agent(`echo hi ${args}`)", "--args", '"you"')
    assert (done.returncode, done.stdout) == (0, "hi you\n")
    assert done.stderr.splitlines()[1:] == [
        "phase: Greet",
        "#1 started: echo hi you",
        "#1 completed: echo hi you",
        "completed: 1 agent",
    ]


def test_failed_agents_and_dropped_items_are_counted_and_explained(lab):
    script = """return await pipeline([1, 2, 3, 4, 0], n => agent(`echo why${n} >&2; exit ${n}`),
        answer => answer.length)"""
    done = lab.run(script, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["agentsFailed"], result["itemsDropped"]) == (3, 4, 4)

    shown = lab.wfe("show", result["runId"]).stdout
    assert all(f"#{n} failed: sh exited with code {n}: why{n}" in shown for n in range(1, 5))
    assert shown.count("dropped: ") == 4
    assert "echo why2" in lab.wfe("show", result["runId"], 2).stdout
    assert lab.wfe("result", result["runId"]).returncode == 3


def test_skipped_items_are_counted_once_and_leave_the_exit_code_alone(lab):
    script = """export const meta = {name: 'filter', description: 'Keeps the odd'}
        const keepOdd = () => pipeline([1, 2, 3, 4], n => n % 2 ? n : null, n => agent(`echo ${n}`))
        await keepOdd()
        await new Promise(wake => setTimeout(wake, 2500)) // long enough to be parked and replayed
        await keepOdd()"""
    done = lab.run(script, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["itemsSkipped"], result["itemsDropped"]) == (0, 4, 0)
    assert "4 items of pipeline()" in lab.wfe("show", result["runId"]).stdout


def test_a_trial_pauses_with_a_forecast_and_goes_on_under_a_new_cap(lab):
    script = "await parallel([1, 2, 3].map(() => () => agent('true'))); await agent('true')"
    flags = "--pause-after", 1, "--max-total-agents", 3
    with lab.spawn("run", lab.write("trial.js", script), *flags) as process:
        holdup = next(line for line in process.stderr if "paused" in line)
        assert "after 1 of the 3 calls" in holdup
        run_id = holdup.partition("wfe resume ")[2][:16]
        result = lab.json("resume", run_id, "--max-total-agents", 4)
        assert (result["runId"], result["agentsStarted"], process.wait()) == (run_id, 4, 0)


def test_a_script_error_exits_with_1_and_names_its_line(lab):
    done = lab.run("\nnull.x")
    assert (done.returncode, done.stdout) == (1, "")
    assert "line 2" in done.stderr


def test_a_detached_run_can_be_listed_watched_and_pruned(lab, gates):
    script = lab.write("slow one.js", gates.prelude + "return [await gated('a')]")
    run_id = lab.json("run", script, "--detach", "--key", script)["runId"]
    assert lab.json("run", script, "--detach", "--key", script) == {"runId": run_id}
    wait_until(gates.counts)
    listed = lab.json("list")[0]
    assert (listed["runId"], listed["name"], listed["status"]) == (run_id, "slow one", "running")
    assert "add --wait" in lab.wfe("result", run_id).stderr

    with lab.spawn("watch", run_id) as watch, lab.spawn("result", run_id, "--wait") as waiting:
        gates.open()
        assert json.loads(watch.stdout.read()) == json.loads(waiting.stdout.read()) == ["a"]

    assert [event["type"] for event in lab.events(run_id)][-1] == "workflow/end"
    assert lab.json("prune", run_id) == {"deleted": [run_id]}
    assert lab.json("show", run_id)["errorCode"] == "RUN_NOT_FOUND"


def test_ctrl_c_cancels_and_resume_goes_on(lab, gates):
    script = lab.write("s.js", gates.prelude + "return await agent('echo 1') + await gated('a')")
    with lab.spawn("run", script, "--json") as process:
        wait_until(gates.counts)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["stopReason"]) == (130, "cancelled")
    assert gates.still_running() == []

    gates.open()
    resumed = lab.wfe("resume", result["runId"])
    assert resumed.stdout == "1a\n" and "#1 reused" in resumed.stderr


def test_a_run_outlives_its_submitter_and_can_still_be_cancelled(lab, gates):
    with lab.spawn("run", lab.write("s.js", gates.prelude + "await gated('a')")) as process:
        wait_until(gates.counts)
        process.kill()
    run_id = lab.json("list")[0]["runId"]
    assert lab.json("cancel", run_id, "--reason", "enough")["error"].endswith("enough")
    assert gates.still_running() == []


def test_a_terminal_gets_a_live_view_and_no_escape_code_of_the_scripts(lab):
    script = r"""phase('[red]Scan'); log('\x1b]0;title\x07')
        await parallel([() => agent('sleep 0.3', {label: '\x1b[2Jx'}), () => agent('exit 1')])"""
    screen = lab.screen_of("run", lab.write("s.js", script))
    assert "[red]Scan  1 completed · 1 failed" in screen
    assert "\x1b]0;" not in screen and "\x1b[2J" not in screen


@pytest.mark.parametrize(
    ("script", "words", "code", "text"),
    [
        ("\n\nconst x = ;", [], "SCRIPT_PARSE", "line 3"),
        ("", ["--meta", '{"name": ""}'], "META_INVALID", "description: required"),
        ("", ["--meta", "{"], "META_INVALID", "--meta is not JSON"),
        ("", ["--args", "{a: 1}"], "INVALID_ARGUMENT", "--args is not JSON"),
        ("", ["--args", "[" * 100_000], "INVALID_ARGUMENT", "max_value_depth"),
        ("", ["--args", "9" * 5000], "INVALID_ARGUMENT", "JavaScript would round"),
        ("export const meta = {0x" + "f" * 5000 + ": 1}", [], "META_INVALID", "invalid meta"),
        ("", ["--args", "NaN"], "INVALID_ARGUMENT", "args is nan"),
        ("", ["--args-file", "absent.json"], "INVALID_ARGUMENT", "absent.json"),
        ("", ["--max-total-agents", "0"], "INVALID_ARGUMENT", "--max-total-agents"),
        ("agent('x')", ["--provider", "model"], "AGENT_START", "no model is configured"),
        ("", ["--budget", 10**30], "INVALID_ARGUMENT", "budget: Input should be less"),
        ("", ["--max-concurrent-agents", 10**30], "SETTINGS_INVALID", "max_concurrent_agents"),
        ("/" * 2**20 + "/", [], "RESOURCE_LIMIT", "max_script_bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_gets_one_message_and_no_run(lab, shared_fleet, script, words, code, text):
    runs_before = shared_fleet.redis.client.zcard("wfe:runs")
    done = lab.run(script, *words, "--json")
    refusal = json.loads(done.stdout)
    assert (done.returncode, refusal["errorCode"], done.stderr) == (2, code, "")
    assert text in refusal["error"]
    assert shared_fleet.redis.client.zcard("wfe:runs") == runs_before


@pytest.mark.parametrize("command", ["list", "worker"])
def test_an_unreachable_redis_is_named_without_its_password(tmp_path, command):
    address = f"127.0.0.1:{free_port()}/0"
    done = Lab(tmp_path, WFE_REDIS_URL=f"redis://:hunter2@{address}").wfe(command)
    assert done.returncode == 2 and done.stderr.count("\n") == 1
    assert f"redis://{address}" in done.stderr and "hunter2" not in done.stderr


def test_a_run_id_is_never_taken_for_a_redis_key(lab):
    assert lab.json("events", "x}:run")["errorCode"] == "RUN_NOT_FOUND"


@pytest.mark.parametrize(
    ("surroundings", "exit_code", "stdout"),
    [
        ("WFE 2>&-", 0, "é😀\n"),
        ("WFE >&-", 0, ""),
        ("PYTHONIOENCODING=latin-1 WFE", 0, "é😀\n"),
        ("mkdir gone; cd gone; rmdir ../gone; WFE", 2, ""),
        pytest.param("WFE 2>/dev/full", 0, "é😀\n", marks=pytest.mark.linux),
        pytest.param("WFE >/dev/full", 1, "", marks=pytest.mark.linux),
    ],
)
def test_odd_streams_and_folders_give_no_traceback(lab, surroundings, exit_code, stdout):
    command = surroundings.replace("WFE", f"{WFE} run {lab.write('s.js', 'return `é😀`')}")
    done = subprocess.run(command, shell=True, cwd=lab.folder, env=lab.env, capture_output=True)
    assert (done.returncode, done.stdout.decode()) == (exit_code, stdout)
    assert b"Traceback" not in done.stderr


def test_a_closed_pipe_ends_the_command_quietly(lab):
    with lab.spawn("run", lab.write("s.js", "return 1")) as process:
        process.stdout.close()
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 141


def test_a_warning_carries_no_escape_code(lab):
    lab.write(".wfe/agents/a.md", '---\nname: "x\\e]0;P\\a"\n---\n')
    said = lab.run("await agent('x', {agentType: 'nope'})").stderr
    assert "warning: " in said and "\x1b" not in said


@pytest.mark.parametrize("url", ["", "redis://127.0.0.1:1/0", "rediss://:pw@127.0.0.1:1", "x"])
def test_wfe_redis_serves_only_a_plain_url_with_a_password(lab, url):
    done = lab.wfe("redis", env=lab.env | {"WFE_REDIS_URL": url})
    assert done.returncode == 2 and "PASSWORD@" in done.stderr
