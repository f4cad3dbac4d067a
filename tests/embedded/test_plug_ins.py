"""An application's own providers and tools, and `run()` as a notebook calls it."""

import signal
import subprocess
import sys

import pytest

from tests.support.lab import Lab
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SHOUT = """
from workflow_engine.providers.protocol import Answer

class Shout:
    def __init__(self, settings, options):
        self.ending = options.get("ending", "!")

    async def answer(self, assignment):
        return Answer(assignment.call.prompt.upper() + self.ending)

    async def aclose(self):
        pass
"""
IMPORTS = """
import asyncio, threading
from pathlib import Path
from workflow_engine import Engine, WorkflowError, run
from workflow_engine.providers.registry import register_provider
"""


def start_app(lab, program):
    command = [sys.executable, lab.write("app/main.py", IMPORTS + program)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=lab.env, cwd=lab.folder, **pipes)


def test_registered_providers_reach_the_worker_or_say_why_not(lab):
    lab.write("hi.js", "return agent('hi')")
    lab.write("app/beside.py", SHOUT.replace('"!"', '"?"'))
    program = """
import beside
lock = threading.Lock()
register_provider("main", Shout)
register_provider("beside", beside.Shout)
register_provider("locked", lambda *given: lock and Shout(*given))

async def main():
    print(run(Path("hi.js"), subagent_provider="main", max_total_agents=2000).value)
    async with Engine() as engine:
        for name in ("beside", "locked", "late"):
            try:
                started = await engine.start(Path("hi.js"), subagent_provider=name)
                print((await started.result()).value)
            except WorkflowError as error:
                print(error.message)
            register_provider("late", Shout)

asyncio.run(main())
"""
    stdout, stderr = start_app(lab, SHOUT + program).communicate()
    assert stdout.startswith("HI!\nHI?\n"), stderr
    locked, late = stdout.splitlines()[2:]
    assert "cannot be copied" in locked and "register it before the first run" in late


def test_an_interrupt_inside_a_running_loop_cancels_the_run(lab, gates):
    header = "export const meta = {name: 'slow', description: 'Waits'}\n"
    lab.write(".wfe/workflows/slow.js", header + gates.prelude + "await gated('a')")
    program = """
async def cell():
    run(workflow="slow", subagent_provider="sh")

asyncio.new_event_loop().run_until_complete(cell())
"""
    with start_app(lab, program) as app:
        try:
            wait_until(lambda: gates.counts()["a"], "the call to begin")
        finally:
            app.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in app.communicate()[1]
    assert [run["status"] for run in lab.json("list")] == ["cancelled"]


def test_a_provider_can_be_named_by_its_import_path(tmp_path):
    settings = '[providers.mine]\nkind = "mine:Shout"\nending = "."'
    lab = Lab(tmp_path, settings, PYTHONPATH=str(tmp_path))
    refused = lab.run("return agent('hi')", "--provider", "mine")
    assert refused.returncode == 2 and "No module named 'mine'" in refused.stderr
    lab.write("mine.py", SHOUT)
    assert lab.run("return agent('hi')", "--provider", "mine").stdout == "HI.\n"


def test_a_tool_that_cannot_be_imported_is_refused_before_the_run(lab):
    lab.env["WFE_TOOLS"] = "absent:lookup"
    refused = lab.run("return agent('hi')")
    assert (refused.returncode, lab.json("list")) == (2, [])
    lab.env["WFE_REDIS_URL"] = f"unix://{lab.folder}/absent.sock"
    for done in (refused, lab.wfe("worker")):
        assert "No module named 'absent'" in done.stderr
