"""Ctrl-C at each stage of an embedded run's start leaves nothing going, and nothing broken."""

import os
import signal

import psutil
import pytest

from tests.support.waiting import is_gone, wait_until

STAGES = {
    "loading": lambda wfe, home, gates: wfe.children(),
    "starting Redis": lambda wfe, home, gates: (home / "redis/keeper.lock").exists(),
    "opening its pool": lambda wfe, home, gates: (home / "pools").exists(),
    "queueing": lambda wfe, home, gates: any(home.glob("pools/*.lock")),
    "calling": lambda wfe, home, gates: gates.counts(),
}


@pytest.mark.parametrize("stage", STAGES)
def test_ctrl_c_leaves_no_process_and_no_run_going(lab, gates, stage):
    script = lab.write("s.js", gates.prelude + "await gated('a')")
    with lab.spawn("run", script, "--provider", "sh", start_new_session=True) as process:
        wfe = psutil.Process(process.pid)
        wait_until(lambda: STAGES[stage](wfe, lab.folder / "home", gates), stage)
        started = wfe.children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        _, said = process.communicate()

    assert process.returncode == 130 and "Traceback" not in said, said
    wait_until(lambda: all(map(is_gone, started)), "its children to end")
    assert {run["status"] for run in lab.json("list")} <= {"cancelled", "interrupted"}
    assert gates.still_running() == []


INTERRUPTS_A_FINALIZER = """
import signal, sys

class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

sys.addaudithook(lambda event, args: event == "import" and args[0] == {!r} and Doomed())
"""


@pytest.mark.parametrize("module", ["click", "asyncio.base_events", "pydantic"])
def test_ctrl_c_counts_where_python_drops_exceptions_as_it_does_during_imports(lab, module):
    hook = lab.write("hook/sitecustomize.py", INTERRUPTS_A_FINALIZER.format(module))
    lab.env["PYTHONPATH"] = str(hook.parent)
    done = lab.run("return await agent('paid for')", "--provider", "echo")
    assert (done.returncode, done.stdout) == (130, "")


def test_ctrl_c_counts_while_flower_is_loading(lab):
    hook = lab.write("hook/sitecustomize.py", INTERRUPTS_A_FINALIZER.format("tornado"))
    lab.env["PYTHONPATH"] = str(hook.parent)
    assert lab.wfe("flower").returncode == 130
