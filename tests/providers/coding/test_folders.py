import asyncio
import signal
import sys

from workflow_engine.providers.coding.folders import scratch_folder

KILLED_IN_A_CALL = """
import asyncio, os
from workflow_engine.providers.coding.folders import scratch_folder

async def call():
    async with scratch_folder() as folder:
        (folder / "conversation").touch()
        os.kill(os.getpid(), 9)

asyncio.run(call())
"""


async def test_a_call_deletes_what_a_killed_worker_left_and_nothing_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    async with scratch_folder() as in_use:
        calls = in_use.parent
        worker = await asyncio.create_subprocess_exec(sys.executable, "-c", KILLED_IN_A_CALL)
        assert await worker.wait() == -signal.SIGKILL
        [left] = calls.glob("*/conversation")

        async with scratch_folder():
            assert in_use.exists() and not left.parent.exists()
    assert not list(calls.iterdir())
