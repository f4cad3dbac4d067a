import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.machine.folders import cached
from workflow_engine.machine.programs import find_or_install

INSTALL = """
import asyncio, sys
from workflow_engine.machine.programs import find_or_install
print(asyncio.run(find_or_install(["redis-server"], "redis-server>=7.2", print)))
print("rattler" in sys.modules)
"""
STALL = """
import asyncio
from workflow_engine.machine.folders import cached
async def fill(folder):
    (folder / "half").touch()
    print("filling", flush=True)
    await asyncio.Event().wait()
asyncio.run(cached("things", "key", fill))
"""


@pytest.fixture(autouse=True)
def bare_machine(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in ("PATH", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))


def python(code: str) -> subprocess.Popen[str]:
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)


async def test_the_first_name_on_the_path_wins(tmp_path: Path) -> None:
    for name in ("second", "third"):
        (tmp_path / name).touch(0o755)
    found = await find_or_install(["first", "second", "third"], "unused", pytest.fail)
    assert found == tmp_path / "second"


@pytest.mark.long
def test_racing_processes_install_once_and_later_ones_not_at_all() -> None:
    racers = [python(INSTALL) for _ in range(3)]
    said = [line for racer in racers for line in racer.communicate()[0].splitlines()]
    program, imported_rattler = python(INSTALL).communicate()[0].splitlines()
    assert [racer.returncode for racer in racers] == [0, 0, 0]
    assert sum(line.startswith("Installing redis-server") for line in said) == 1
    assert (said.count(program), imported_rattler) == (3, "False")
    assert subprocess.check_output([program, "--version"]).startswith(b"Redis server")


async def test_what_a_killed_process_left_is_made_again() -> None:
    async def fill(folder: Path) -> None:
        (folder / "whole").touch()

    with python(STALL) as staller:
        assert staller.stdout and staller.stdout.readline() == "filling\n"
        waiter = asyncio.create_task(cached("things", "key", fill))
        staller.kill()
    folder = await waiter
    assert (folder / "whole").exists()
    assert not (folder / "half").exists()


async def test_a_failed_install_names_the_fix() -> None:
    with pytest.raises(WorkflowError, match="Install thing with your package manager") as raised:
        await find_or_install(["thing"], "not a [spec", lambda _: None)
    assert raised.value.code == ErrorCode.SETTINGS_INVALID
