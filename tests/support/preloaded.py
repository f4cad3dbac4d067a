"""Starts `wfe` as a fork of a process that has imported the libraries which a worker uses.

Those imports take most of a worker's processor time in a test. The engine's own modules are still
loaded anew, and a test that needs a cold start, or the process's first environment, opts out.
"""

import multiprocessing
import os
import sys
from functools import cache
from multiprocessing import forkserver
from unittest.mock import patch

from workflow_engine.cli.main import main

_LIBRARIES = [
    "celery.apps.worker",
    "celery.worker.consumer",
    "kombu.transport.redis",
    "redis.asyncio",
    "pydantic_ai.models.openai",
    "openai.resources.chat",
    "genai_prices.data",
    "httpcore2",
    "pytest",  # multiprocessing imports the main module again
]


@cache
def _context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_LIBRARIES)
    with patch.dict(os.environ, clear=True):
        forkserver.ensure_running()
    return context


class PreloadedWfe:
    """Has the parts of `Popen` that a node uses."""

    def __init__(self, command, folder, env, log):
        self._process = _context().Process(target=_become_wfe, args=(command, folder, env, log))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.returncode is not None, "it has not ended"
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)


def _become_wfe(command, folder, env, log):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    with log.open("ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    sys.argv = command
    main()
