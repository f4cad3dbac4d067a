"""A folder with settings of its own, in which `wfe` runs as it does for a user."""

import json
import os
import pty
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.nodes import WFE
from tests.support.preloaded import PreloadedWfe
from workflow_engine.machine.folders import cache_folder

_PASSED_ON = re.compile(
    r"PATH|HOME|LANG|TMPDIR|XDG_CACHE_HOME|SSL_.*|.*_CA_BUNDLE|HF_HUB_.*|COVERAGE_.*"
)

CACHE = cache_folder().parent  # so that programs and models are fetched once
META = {"name": "test", "description": "A test"}


def clean_environment():
    """Enough to find programs and the package cache, and no key."""
    return {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}


def mock_settings(model):
    return (
        'model = "mock"\n[models.mock]\nid = "openai-chat:mock"\n'
        f'base_url = "{model.base_url}"\napi_key_env = "MOCK_KEY"\n'
    )


class Command(subprocess.Popen):
    def __exit__(self, error_type, *rest):
        if error_type:
            self.kill()  # or a test that fails or times out would wait for it for ever
        super().__exit__(error_type, *rest)


class Lab:
    def __init__(self, folder, settings="", **variables):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.config = self.write("settings.toml", settings)
        self.env = clean_environment() | {
            "WFE_CONFIG": str(self.config),
            "WFE_HOME": str(folder / "home"),
            "XDG_CONFIG_HOME": str(folder / "config"),
            "HOME": str(folder / "user"),
            "XDG_CACHE_HOME": str(CACHE),
            "MOCK_KEY": "dummy",
            **variables,
        }

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def spawn(self, *words, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        options = {"cwd": self.folder, "env": self.env, **pipes, **options}
        return Command([WFE, *map(str, words)], **options)

    def wfe(self, *words, is_cold=False, **options):
        can_fork = not is_cold and PreloadedWfe.suits(self.env) and options.keys() <= {"cwd"}
        code, stdout, stderr = (self._run_forked if can_fork else self._run_cold)(words, **options)
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(words, code, stdout, stderr)

    def _run_cold(self, words, **options):
        with self.spawn(*words, **options) as process:
            stdout, stderr = process.communicate()
        return process.returncode, stdout, stderr

    def _run_forked(self, words, cwd=None):
        with TemporaryDirectory() as folder:
            outputs = Path(folder, "stdout"), Path(folder, "stderr")
            process = PreloadedWfe([WFE, *map(str, words)], cwd or self.folder, self.env, *outputs)
            try:
                return process.wait(), *(output.read_text() for output in outputs)
            finally:
                process.send_signal(signal.SIGKILL)

    def screen_of(self, *words):
        """What the command writes to a terminal."""
        reader, terminal = pty.openpty()
        env = self.env | {"TERM": "xterm", "COLUMNS": "100", "NO_COLOR": "1"}
        with self.spawn(*words, stdout=terminal, stderr=terminal, env=env):
            os.close(terminal)
            screen = b""
            with suppress(OSError):  # how Linux says that the terminal has closed
                while chunk := os.read(reader, 65536):
                    screen += chunk
        os.close(reader)
        return screen.decode()

    def json(self, *words, **options):
        done = self.wfe(*words, "--json", **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def run(self, script, *words, **options):
        return self.wfe("run", self.write("script.js", script), *words, **options)

    def events(self, run_id):
        return list(map(json.loads, self.wfe("events", run_id, "--json").stdout.splitlines()))
