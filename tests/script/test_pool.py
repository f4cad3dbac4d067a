import asyncio
import subprocess
import sys

import psutil
import pytest
import uvloop

from tests.script.driver import CLOCK, begin, drive
from tests.support.waiting import is_gone, until
from workflow_engine.script.messages import CallInput, Returned
from workflow_engine.script.pool import ScriptPool, ScriptProcessDied

SPIN = begin("for (;;);", limits={"sync_timeout_ms": 60_000})
WAIT = begin("return agent('x')")

SPINNING_WORKER = """
import asyncio
from tests.script.test_pool import SPIN, ScriptPool

async def main():
    async with ScriptPool() as sandbox:
        process = await sandbox.open()
        print(process.pid, flush=True)
        await process.step([SPIN])

asyncio.run(main())
"""

BEHIND_A_SECCOMP_FILTER = """
import errno, landlockpy
from workflow_engine.script.child.confinement import confine_server

def refuse(*_):
    raise landlockpy.LandlockError(errno.EPERM, "Operation not permitted")

landlockpy._syscall._call = refuse
confine_server()
"""


@pytest.fixture
async def scripts():
    async with ScriptPool() as scripts:
        yield scripts


async def spinning(pid):
    process = psutil.Process(pid)
    await until(lambda: process.cpu_times().user > 0.02)
    return process


async def test_processes_opened_together_share_nothing(scripts):
    script = "globalThis.n = (globalThis.n ?? 0) + 1; await agent('x'); return n"
    runs = await asyncio.gather(*(drive(scripts, script) for _ in range(50)))
    assert [done.value for done in runs] == [1] * 50


async def test_a_large_step_crosses_in_both_directions(scripts):
    process = await scripts.open()
    script = begin("for (let text = 'x'; ; ) text = await agent(text)")
    big = "y" * 500_000
    results = [CallInput(CLOCK, seq, f'"{big}"') for seq in range(1, 9)]
    outputs = await process.step([script, *results])
    assert [output.call.prompt for output in outputs] == ["x"] + [big] * 8


@pytest.mark.parametrize("runner", [asyncio.run, uvloop.run])
async def test_it_works_on_a_loop_outside_the_main_thread(runner):
    async def main():
        async with ScriptPool() as scripts:
            return (await drive(scripts, "return agent('x')")).value

    assert await asyncio.to_thread(runner, main()) == "re: x"


async def test_closing_during_a_step_kills_the_process_and_is_no_death(scripts):
    process, deaths = await scripts.open(), []
    process.on_death(lambda: deaths.append(process))
    step = asyncio.create_task(process.step([SPIN]))
    await spinning(process.pid)
    process.close()
    process.close()
    with pytest.raises(ScriptProcessDied):
        await step
    await until(lambda: not psutil.pid_exists(process.pid))
    assert deaths == []


async def test_cancelling_a_step_kills_the_process(scripts):
    process = await scripts.open()
    step = asyncio.create_task(process.step([SPIN]))
    child = await spinning(process.pid)
    step.cancel()
    await until(lambda: is_gone(child))
    assert not process.alive


async def test_a_kill_during_a_step_is_not_blamed_on_the_script(scripts):
    process = await scripts.open()
    step = asyncio.create_task(process.step([SPIN]))
    (await spinning(process.pid)).kill()
    with pytest.raises(ScriptProcessDied, match="Killed"):
        await step


async def test_a_kill_between_steps_is_reported(scripts):
    process, died = await scripts.open(), asyncio.Event()
    process.on_death(died.set)
    await process.step([WAIT])
    psutil.Process(process.pid).kill()
    await died.wait()
    with pytest.raises(ScriptProcessDied):
        await process.step([CallInput(CLOCK, 1)])


async def test_a_dead_fork_server_takes_its_scripts_along_and_is_replaced(scripts):
    process, died = await scripts.open(), asyncio.Event()
    process.on_death(died.set)
    server = psutil.Process(process.pid).parent()
    server.kill()
    await died.wait()
    await until(lambda: not server.is_running())
    fresh = await scripts.open()
    assert await fresh.step([begin("return 1")]) == [Returned("1")]


async def test_leaving_the_sandbox_leaves_no_process():
    async with ScriptPool() as scripts:
        server = psutil.Process((await scripts.open()).pid).parent()
        family = [server, *server.children()]
    await until(lambda: all(map(is_gone, family)))
    with pytest.raises(RuntimeError, match="closed"):
        await scripts.open()


async def test_a_killed_worker_leaves_no_process_even_one_that_spins(pytestconfig):
    worker = await asyncio.create_subprocess_exec(
        sys.executable, "-c", SPINNING_WORKER, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath
    )
    try:
        script = await spinning(int(await worker.stdout.readline()))
        family = psutil.Process(worker.pid).children(recursive=True)
    finally:
        worker.kill()
        await worker.wait()
    assert script in family
    await until(lambda: all(map(is_gone, family)))


async def test_a_script_process_has_none_of_the_workers_environment(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "dummy")
    async with ScriptPool() as scripts:
        process = await scripts.open()
        assert "SOME_API_KEY" not in psutil.Process(process.pid).environ()


@pytest.mark.linux
def test_the_fork_server_starts_where_landlock_is_forbidden():
    assert subprocess.run([sys.executable, "-c", BEHIND_A_SECCOMP_FILTER]).returncode == 0
