"""A user who is not root, with a dummy home, who runs commands through the sandbox."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import unprivileged
from workflow_engine.machine.programs import find_or_install

_PROJECT = Path(__file__).parents[2]
# The interpreter, and the folders that it imports the engine and pytest from.
_PYTHON = [sys.base_prefix, sys.prefix, str(Path(pytest.__file__).parents[1])]
_WORKER = """
import asyncio, dataclasses, json, os, sys
from pathlib import Path
from workflow_engine.machine.config import load_settings
from workflow_engine.tools.commands import run_shell

assert os.getuid() != 0
for line in sys.stdin:
    command, folder, rights = json.loads(line)
    running = run_shell(command, Path(folder), load_settings(), 100_000, rights)
    print(json.dumps(dataclasses.asdict(asyncio.run(running))), flush=True)
"""


class SandboxUser:
    """`worker` is the process that stands for a worker. It has a dummy key in its environment."""

    def __init__(self, folder, adapter):
        self.folder, self.adapter, self.home = folder, adapter, folder / "user"
        self.data = self.home / ".local/share/wfe"
        self.config = self.write("user/tools/settings.toml", "# dummy-settings\n")
        (folder / "tmp").mkdir()
        bwrap = asyncio.run(find_or_install(["bwrap"], "bubblewrap>=0.8", print))
        node = shutil.which("node")
        assert node, "the sandbox's tests need node on PATH"
        programs = [Path(sys.executable).parent, bwrap.parent, Path(node).resolve().parent]
        own = [self.home / ".pyenv/shims", self.home / "tools", self.home / "sdk/bin"]
        env = {
            "PATH": os.pathsep.join(map(str, [*own, *programs, "/usr/bin", "/bin"])),
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "WFE_CONFIG": str(self.config),
            "WFE_SANDBOX": adapter,
            "WFE_SANDBOX_READ": _PYTHON[-1],
            "MODEL_API_KEY": "dummy-key-of-the-worker",
        }
        needed = [folder, _PROJECT, *_PYTHON, *(path.parent for path in programs)]
        argv = [sys.executable, unprivileged.__file__, *needed, "--", sys.executable, "-c", _WORKER]
        self._hand_over()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.worker = subprocess.Popen(argv, cwd=folder, env=env, **pipes)

    def write(self, name, text, mode=0o644):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def run(self, command, folder, *rights):
        self._hand_over()
        print(json.dumps([command, str(folder), rights]), file=self.worker.stdin, flush=True)
        return SimpleNamespace(**json.loads(self.worker.stdout.readline()))

    def output(self, command, folder, *rights):
        result = self.run(command, folder, *rights)
        assert result.exit_code == 0, result
        return result.stdout

    def _hand_over(self):
        """The user owns every dummy file, so that only the sandbox can be what keeps it out."""
        if os.getuid() == 0:
            owner = f"{unprivileged.UID}:{unprivileged.UID}"
            subprocess.run(["chown", "-hR", owner, self.folder], check=True)
