"""Installs, weighs and ends a contender's processes, which are all of this one's descendants."""

import os
import sys
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import psutil

from tests.support.lab import clean_environment
from tests.support.nodes import Node
from tests.support.waiting import is_gone, wait_until
from workflow_engine.machine.programs import find_or_install

ROOT = Path(__file__).parents[2]


async def install(name, conda_spec):
    """Never the one on PATH, which may be of any version."""
    with patch.dict(os.environ, PATH=""):
        return await find_or_install([name], conda_spec, partial(print, file=sys.stderr))


def python_node(folder, module, *words):
    env = clean_environment() | {"PYTHONPATH": str(ROOT)}
    return Node([sys.executable, "-u", "-m", module, *words], folder, env)


def memory_in_use(processes=None):
    """In bytes of PSS, which counts a page once however many processes share it."""
    total = 0
    for process in processes or _descendants():
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


@contextmanager
def no_survivors():
    try:
        yield
    finally:
        doomed = _descendants()
        for process in doomed:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_until(lambda: all(map(is_gone, doomed)), "the contender's processes to die")


def _descendants():
    return psutil.Process().children(recursive=True)
