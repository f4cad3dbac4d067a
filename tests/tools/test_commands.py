from pathlib import Path

import pytest

from tests.tools.hands import Hands
from workflow_engine.core.settings import Settings
from workflow_engine.tools.bounds import MAX_OUTPUT
from workflow_engine.tools.commands import run_shell

pytestmark = pytest.mark.slow


async def test_a_command_gives_its_exit_code_and_both_streams(folder: Path) -> None:
    result = await run_shell(r"pwd; printf '\377' >&2; exit 3", folder, Settings(), 1000)

    assert result.to_json() == {"exitCode": 3, "stdout": f"{folder}\n", "stderr": "\ufffd"}


@pytest.mark.parametrize(("command", "code"), [("kill -9 $$", 137), ("a\0", 126), ("--help", 127)])
async def test_exit_codes_are_a_shells(folder: Path, command: str, code: int) -> None:
    assert (await run_shell(command, folder, Settings(), 1000)).exit_code == code


async def test_without_a_workspace_a_command_gets_a_folder_that_is_then_removed() -> None:
    result = await run_shell("ls -A; pwd", None, Settings(), 1000)

    [place] = result.stdout.splitlines()
    gone = await run_shell(f"test ! -e '{place}'", None, Settings(), 1000, ["host"])
    assert gone.exit_code == 0


async def test_a_command_gets_no_key_and_no_redis_url(
    hands: Hands, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("SOME_API_KEY", "dummy")
    monkeypatch.setenv("WFE_REDIS_URL", "redis://127.0.0.1:1")

    result = await hands.use("run_command", command='echo "<$SOME_API_KEY$WFE_REDIS_URL>"')

    assert result == "exit code 0\nstdout:\n<>\n"


async def test_long_output_keeps_its_start_and_its_end(hands: Hands) -> None:
    result = await hands.use("run_command", command="seq 500000")

    assert result.startswith("exit code 0\nstdout:\n1\n")
    assert result.endswith("\n500000\n")
    assert len(result) <= MAX_OUTPUT


async def test_a_command_that_outlasts_its_time_is_stopped(hands: Hands) -> None:
    refusal = await hands.refusal("run_command", command="sleep 600", timeout_seconds=0.05)

    assert refusal == "stopped after 0.05 seconds"
