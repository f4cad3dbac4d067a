"""Installs the tests' own copies of the coding agents into the cache, from their makers."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from workflow_engine.machine.folders import cached
from workflow_engine.machine.processes import run_process
from workflow_engine.machine.programs import find_or_install

NPM_PACKAGES = ("@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.4")
PYPI_PACKAGES = ("deepseek-harness-sdk==0.2.1rc2", "deepseek-harness-runtime-bin==0.2.1rc2")


@dataclass(frozen=True)
class Programs:
    claude: Path
    codex: Path
    node_folder: Path
    dsh_packages: Path
    """For `sys.path`, where the provider looks for its program."""


async def install_programs() -> Programs:
    npm = await find_or_install(["npm"], "nodejs>=26", print)

    async def from_npm(folder: Path) -> None:
        options = ("--ignore-scripts", "--no-audit", "--no-fund", f"--prefix={folder}")
        await _run(npm, "install", *options, *NPM_PACKAGES)

    async def from_pypi(folder: Path) -> None:
        await _run(sys.executable, "-m", "venv", folder / "venv")  # This one may have no pip.
        options = ("--no-deps", f"--target={folder / 'packages'}")
        await _run(folder / "venv/bin/python", "-m", "pip", "install", *options, *PYPI_PACKAGES)

    modules = await cached("test-programs", " ".join(NPM_PACKAGES), from_npm) / "node_modules"
    return Programs(
        claude=min(modules.glob("@anthropic-ai/claude-code-linux-*/claude")),
        codex=modules / ".bin/codex",
        node_folder=npm.parent,
        dsh_packages=await cached("test-programs", PYPI_PACKAGES[0], from_pypi) / "packages",
    )


async def _run(program: str | Path, *arguments: str | Path) -> None:
    env = {**os.environ, "PATH": f"{Path(program).parent}:{os.environ['PATH']}"}
    finished = await run_process([program, *arguments], env=env, max_output_bytes=10_000)
    if finished.exit_code:
        raise subprocess.SubprocessError(f"{program} failed: {finished.stderr.decode()}")
