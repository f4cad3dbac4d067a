import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil
import pytest
import uvloop
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.waiting import is_gone, until
from workflow_engine.core.settings import Settings
from workflow_engine.machine import process_trees, processes
from workflow_engine.machine.process_pipes import Capture, Lines
from workflow_engine.machine.processes import Finished, run_process
from workflow_engine.machine.secrets import command_environment

SLEEPER = "import os, time; {}; print(os.getpid(), flush=True); time.sleep(300)"
OWN_SESSION = f"{sys.executable} -c '{SLEEPER.format('os.setsid()')}'"
OWN_GROUP = f"{sys.executable} -c '{SLEEPER.format('os.setpgid(0, 0)')}'"
# Prints five pids: the shell, two orphans, a child without its environment, and a plain one.
FAMILY = (
    f"echo $$; ({OWN_SESSION} &); (env -i {OWN_GROUP} &); env -i {OWN_SESSION} & "
    "trap '' TERM; sleep 300 & echo $!; wait"
)
OWNER = """
import asyncio, os, sys
from workflow_engine.machine.processes import run_process
def show(line): print(line.decode(), flush=True)
asyncio.run(run_process(sys.argv[1:], env=os.environ, max_output_bytes=99, on_line=show))
"""


async def sh(script: str, **options: Any) -> Finished:
    usual = {"env": {"PATH": os.environ["PATH"]}, "max_output_bytes": 1000}
    return await run_process(["sh", "-c", script], **usual | options)


async def test_a_program_gets_its_input_folder_and_environment(tmp_path: Path) -> None:
    script = "cat; pwd -P; echo $NAME > /dev/stderr; exit 3"
    finished = await sh(script, stdin=b"in\n", cwd=tmp_path, env={"NAME": "given"})
    assert finished == Finished(3, f"in\n{tmp_path}\n".encode(), b"given\n", cut=False)


async def test_only_a_clean_exit_that_is_vouched_for_skips_the_sweep(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    sweeps: list[object] = []
    monkeypatch.setattr(process_trees, "kill_trees", lambda trees, *_: sweeps.append(trees))
    await sh("true", leaves_nothing=True)
    assert not sweeps
    await sh("kill $$", leaves_nothing=True)
    await sh("true")
    assert len(sweeps) == 2


@pytest.mark.parametrize(("reuse_seconds", "is_read"), [(3600, False), (0, True)])
async def test_a_sweep_skips_older_processes_until_their_ids_may_have_been_reused(
    monkeypatch, reuse_seconds, is_read
):
    read, environ = [], psutil.Process.environ
    monkeypatch.setattr(psutil.Process, "environ", lambda p: read.append(p.pid) or environ(p))
    monkeypatch.setattr(processes, "_RELIST_SECONDS", -1)
    monkeypatch.setattr(processes, "_PID_REUSE_SECONDS", reuse_seconds)
    older = await asyncio.create_subprocess_exec("sleep", "300", start_new_session=True)
    try:
        orphan = int((await sh(f"({OWN_SESSION} &) | head -n 1")).stdout)
        await until(lambda: is_gone(orphan))
        assert (older.pid in read) == is_read and not is_gone(older.pid)
    finally:
        older.kill()
        await older.wait()


async def test_large_input_and_output_do_not_deadlock() -> None:
    data = os.urandom(3_000_000)
    assert (await sh("cat", stdin=data, max_output_bytes=len(data))).stdout == data


async def test_a_program_may_leave_its_input_unread() -> None:
    assert (await sh("echo ok", stdin=bytes(3_000_000))).stdout == b"ok\n"


async def test_long_output_keeps_its_head_and_tail() -> None:
    finished = await sh("seq 100000", max_output_bytes=100)
    assert (finished.cut, len(finished.stdout)) == (True, 100)
    assert finished.stdout.startswith(b"1\n2\n")
    assert finished.stdout.endswith(b"99999\n100000\n")


async def test_a_signal_gives_a_negative_code() -> None:
    assert (await sh("kill -9 $$")).exit_code == -9


async def test_a_missing_program_raises() -> None:
    with pytest.raises(FileNotFoundError):
        await run_process(["no-such-program"], env={}, max_output_bytes=1)


async def test_lines_are_streamed_down_to_the_last_unfinished_one() -> None:
    lines: list[bytes] = []
    await sh("printf 'a\\n\\nb'", on_line=lines.append)
    assert lines == [b"a", b"", b"b"]


async def test_a_listener_that_raises_ends_the_program() -> None:
    def refuse(line: bytes) -> None:
        raise LookupError(int(line))

    with pytest.raises(LookupError) as raised:
        await sh("echo $$; sleep 300", on_line=refuse)
    await until(lambda: is_gone(raised.value.args[0]))


async def test_cancelling_kills_the_whole_tree_and_no_other() -> None:
    pids: list[bytes] = []
    others: list[bytes] = []
    task = asyncio.create_task(sh(FAMILY, on_line=pids.append))
    other = asyncio.create_task(sh(FAMILY, on_line=others.append))
    await until(lambda: len(pids) == len(others) == 5)
    task.cancel()
    await until(lambda: all(is_gone(int(pid)) for pid in pids))
    assert not any(is_gone(int(pid)) for pid in others)
    other.cancel()
    await asyncio.wait([task, other])
    assert task.cancelled()


async def test_leftovers_that_hold_the_pipes_are_killed(tmp_path: Path) -> None:
    script = f"mkfifo ready; {OWN_SESSION} > ready & head -n 1 ready; sleep 300 & echo $!"
    pids = (await sh(script, cwd=tmp_path)).stdout.split()
    assert len(pids) == 2
    await until(lambda: all(is_gone(int(pid)) for pid in pids))


async def test_a_tree_dies_when_its_owner_is_killed() -> None:
    owner = await asyncio.create_subprocess_exec(
        sys.executable, "-c", OWNER, "sh", "-c", FAMILY, stdout=subprocess.PIPE, process_group=0
    )
    assert owner.stdout
    pids = [int(await owner.stdout.readline()) for _ in range(5)]
    pids += [child.pid for child in psutil.Process(owner.pid).children()]
    os.killpg(owner.pid, signal.SIGKILL)
    await owner.wait()
    await until(lambda: all(map(is_gone, pids)))


async def test_a_killed_watchdog_is_replaced() -> None:
    def watchdogs() -> list[psutil.Process]:
        living = (child for child in psutil.Process().children() if not is_gone(child.pid))
        return [child for child in living if child.cmdline()[-1].endswith("process_trees.py")]

    await sh("true")
    [first] = watchdogs()
    first.kill()
    await until(lambda: is_gone(first.pid))
    await sh("true")
    assert len(watchdogs()) == 1


async def test_many_run_at_once_on_uvloop_in_another_thread() -> None:
    async def fan_out() -> list[Finished]:
        return await asyncio.gather(*(sh("cat", stdin=b"%d" % n) for n in range(50)))

    finished = await asyncio.to_thread(uvloop.run, fan_out())
    assert [int(each.stdout) for each in finished] == list(range(50))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.binary(max_size=40), max_size=8), st.integers(1, 100))
def test_output_is_the_same_however_it_arrives(chunks: list[bytes], limit: int) -> None:
    whole = b"".join(chunks)
    lines: list[bytes] = []
    capture, splitter = Capture(limit), Lines(1000, lines.append)
    for chunk in chunks:
        capture.add(chunk)
        splitter.add(chunk)
    kept = bytes(capture)
    assert lines == whole.split(b"\n")[:-1]
    assert (len(kept), capture.cut) == (min(limit, len(whole)), len(whole) > limit)
    assert kept.startswith(whole[: limit // 2]) and kept.endswith(whole[-1:])
    assert capture.cut or kept == whole


def test_commands_get_what_builds_need_and_no_secret(monkeypatch: pytest.MonkeyPatch) -> None:
    needed = dict.fromkeys(
        ["PATH", "HOME", "PWD", "SSL_CERT_FILE", "GIT_AUTHOR_NAME", "TOKENIZERS_PARALLELISM"], "x"
    ) | {"PIP_INDEX_URL": "https://example.com/simple/@scope"}
    secret = dict.fromkeys(
        ["OPENAI_API_KEY", "GH_TOKEN", "PGPASSWORD", "SSH_AUTH_SOCK", "WFE_HOME", "ONE", "TWO"], "x"
    ) | {"DATABASE_URL": "postgres://user:word@db/app", "BROKER": "redis://cache:6379/0"}
    monkeypatch.setattr(os, "environ", needed | secret)
    tables = {
        "models": {"m": {"id": "openai:m", "api_key_env": "ONE"}},
        "providers": {"p": {"kind": "codex", "api_key_env": "TWO"}},
    }
    assert command_environment(Settings.model_validate(tables)) == needed


@pytest.mark.parametrize("error", [SystemError, RuntimeError])
@pytest.mark.parametrize("broken", ["pids", "Process.environ", "Process.ppid"])
async def test_a_fault_in_psutil_neither_fails_a_command_nor_spares_its_child(
    broken, error, monkeypatch
):
    def fail(*_):
        raise error("returned a result with an exception set")

    with monkeypatch.context() as patch:
        patch.setattr(f"psutil.{broken}", fail)
        finished = await sh("sleep 300 & echo $!")
    assert finished.exit_code == 0
    await until(lambda: is_gone(int(finished.stdout)), "the child to be killed")
