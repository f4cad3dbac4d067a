"""Starts `wfe` as a fork of a process that has already imported most of what it needs.

Imports take most of a short command's processor time, and of a worker's in a test. `Lab.spawn`, the
embedded worker, the benchmarks and the chaos suite all start cold.
"""

import gc
import multiprocessing
import os
import sys
import threading
from functools import cache
from multiprocessing import connection, forkserver
from unittest.mock import patch

from workflow_engine.cli.main import main

_MODULES = [
    "workflow_engine.api",
    "workflow_engine.cli.dispatch",
    "workflow_engine.cli.following",
    "workflow_engine.worker.app",
    "workflow_engine.providers.model.provider",
    "celery.apps.worker",
    "pydantic_ai.models.openai",
    "openai.resources.chat",
    "genai_prices.data",
    "httpcore2",
    "pytest",  # multiprocessing imports the main module again
]
_lock = threading.Lock()  # multiprocessing loses an exit code that two threads ask for


@cache
def _context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_MODULES)
    with patch.dict(os.environ, clear=True):
        forkserver.ensure_running()
    return context


class PreloadedWfe:
    """Has the parts of `Popen` that the tests use. Its output is appended to two files."""

    is_enabled = False

    @classmethod
    def suits(cls, env):
        return cls.is_enabled and "PYTHONPATH" not in env  # which Python reads only at its start

    def __init__(self, command, folder, env, stdout, stderr):
        arguments = (command, folder, env, {1: stdout, 2: stderr})
        with _lock:
            self._process = _context().Process(target=_become_wfe, args=arguments)
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _lock:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        if self.returncode is None:
            connection.wait([self._process.sentinel], timeout)
        assert self.returncode is not None, "it has not ended"
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)


def _become_wfe(command, folder, env, outputs):
    gc.freeze()  # or a collection would copy every shared page
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in outputs.items():
        with path.open("ab") as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv = command
    main()
