"""Starts `wfe` as a fork of a process that has already imported most of what it needs.

Imports take most of a short command's processor time, and of a worker's in a test. `Lab.spawn`, the
benchmarks and the chaos suite all start cold.
"""

import asyncio
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from functools import cache
from multiprocessing import connection, forkserver
from types import SimpleNamespace
from unittest.mock import patch

from workflow_engine.cli.main import main
from workflow_engine.embedded import worker_process
lazy from workflow_engine.embedded import worker_main

_MODULES = [
    "workflow_engine.api",
    "workflow_engine.cli.dispatch",
    "workflow_engine.cli.following",
    "workflow_engine.embedded.worker_main",
    "workflow_engine.providers.model.provider",
    "workflow_engine.providers.command",
    "workflow_engine.script.analysis",
    "celery.app.amqp",
    "celery.app.control",
    "celery.apps.worker",
    "celery.events.receiver",
    "celery.worker.components",
    "pydantic_ai.models.openai",
    "openai.resources.chat",
    "pydantic_ai.models.anthropic",
    "anthropic.resources.beta",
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
    worker_process.subprocess = SimpleNamespace(Popen=_start_embedded_worker)
    main()


def _start_embedded_worker(command, **options):
    """Forks it if that is safe, as it is at the start of `wfe run`."""
    if threading.active_count() > 1 or asyncio._get_running_loop():
        return subprocess.Popen(command, **options)
    return _ForkedWorker(options["stdin"], options["stdout"].fileno())


class _ForkedWorker:
    """Has the parts of `Popen` that `WorkerProcess` uses."""

    def __init__(self, channel, log):
        self.returncode = None
        self._pid = os.fork()
        if self._pid == 0:
            os.setsid()
            for source, target in ((channel, 0), (log, 1), (log, 2)):
                os.dup2(source, target)
            os.closerange(3, 1024)
            sys.stdin = os.fdopen(0)
            try:
                worker_main.main()
            except BaseException:
                traceback.print_exc()
            os._exit(1)

    def wait(self):
        self.returncode = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])

    def terminate(self):
        self._send(signal.SIGTERM)

    def kill(self):
        self._send(signal.SIGKILL)

    def _send(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):  # another thread has just reaped it
                os.kill(self._pid, number)
