"""Runs a shell command, for the script's `shell()` hook and for an agent's tool."""

import shutil
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import Field

from workflow_engine.core.options import Permission
from workflow_engine.core.settings import Settings
from workflow_engine.machine.processes import Finished, run_process
from workflow_engine.machine.sandbox.command import run_sandboxed
from workflow_engine.machine.secrets import command_environment, mask_secrets
from workflow_engine.tools.access import ToolKind
from workflow_engine.tools.bounds import MAX_OUTPUT
from workflow_engine.tools.tool import ToolContext, WorkspaceTool

# What shells report for a command that cannot be run, and add to the number of a fatal signal.
_CANNOT_RUN = 126
_SIGNALLED = 128


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str
    cut: bool = False
    """Whether either stream was too long, and lost its middle."""

    def to_json(self) -> dict[str, Any]:
        return {"exitCode": self.exit_code, "stdout": self.stdout, "stderr": self.stderr}


async def run_shell(
    command: str,
    folder: Path | None,
    settings: Settings,
    max_output_bytes: int,
    rights: Collection[Permission] = (),
) -> CommandResult:
    """Runs a command, in the sandbox unless `rights` has `host`, and masks secrets in its output.

    With no folder, it runs in an empty temporary one.
    """
    argv = [shutil.which("bash") or "/bin/sh", "-c", "--", command]
    try:
        if "host" in rights:
            finished = await _run_on_host(argv, folder, settings, max_output_bytes)
        else:
            network = "network" in rights
            finished = await run_sandboxed(
                argv, folder, settings, network=network, max_output_bytes=max_output_bytes
            )
    except (OSError, ValueError) as error:  # Too long for an argument, or it holds a NUL.
        return CommandResult(_CANNOT_RUN, "", f"cannot run: {error}")
    code = finished.exit_code
    return CommandResult(
        code if code >= 0 else _SIGNALLED - code,
        mask_secrets(finished.stdout.decode(errors="replace"), settings),
        mask_secrets(finished.stderr.decode(errors="replace"), settings),
        finished.cut,
    )


async def _run_on_host(
    argv: list[str], folder: Path | None, settings: Settings, max_output_bytes: int
) -> Finished:
    place = nullcontext(folder) if folder else TemporaryDirectory(ignore_cleanup_errors=True)
    with place as cwd:
        env = command_environment(settings)
        return await run_process(argv, cwd=Path(cwd), env=env, max_output_bytes=max_output_bytes)


class RunCommand(WorkspaceTool):
    """Run a shell command in the workspace. It has no input, and nothing it starts outlives it."""

    name = "run_command"
    needs = ToolKind.SHELL

    command: str = Field(min_length=1)
    timeout_seconds: float = Field(1800, gt=0, le=86_400)

    async def run(self, context: ToolContext) -> str:
        result = await run_shell(
            self.command, context.guard.root, context.settings, MAX_OUTPUT // 2, context.rights
        )
        streams = {"stdout": result.stdout, "stderr": result.stderr}
        shown = (f"{name}:\n{text}" for name, text in streams.items() if text)
        return "\n".join([f"exit code {result.exit_code}", *shown])

    def seconds_allowed(self) -> float:
        return self.timeout_seconds
