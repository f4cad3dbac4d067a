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
from workflow_engine.machine.folders import cached
from workflow_engine.machine.processes import run_process
from workflow_engine.machine.programs import find_or_install

ROOT = Path(__file__).parents[2]


async def install_from_conda(name, conda_spec):
    """Never the one on PATH, which may be of any version."""
    with patch.dict(os.environ, PATH=""):
        return await find_or_install([name], conda_spec, partial(print, file=sys.stderr))


async def install_node():
    return await install_from_conda("node", "nodejs>=26")


async def install_from_npm(package):
    """Returns the `node_modules` that holds the package. None of its scripts is run."""

    async def fill(folder):
        node = await install_node()
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        command = [node, node.with_name("npm"), "install", *options, f"--prefix={folder}", package]
        finished = await run_process(command, env=os.environ, max_output_bytes=10_000)
        assert finished.exit_code == 0, finished.stderr.decode()

    return await cached("benchmarks", package, fill) / "node_modules"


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


def cpu_seconds(processes=None):
    total = 0
    for process in processes or _descendants():
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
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
