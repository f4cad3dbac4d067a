"""Runs providers, with their mock endpoint, in a network namespace that has only loopback.

The lab is a process with a clean environment and home. It takes pickled trials on stdin.
"""

import asyncio
import fcntl
import os
import pickle
import socket
import struct
import subprocess
import sys
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tests.providers.assignments import Record, assign
from tests.support.coding_programs import Programs
from tests.support.mock_vendors import Exchange, Step, play
from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.settings import Settings
from workflow_engine.providers.protocol import Answer, Failure
from workflow_engine.providers.registry import Providers

ORIGIN = "http://mock.invalid"
"""Stands for the mock endpoint in a trial's settings."""
KEY_NAME, KEY = "DUMMY_PHRASE", "dummy-key-1234"


@dataclass(frozen=True)
class Trial:
    settings: Settings
    script: Sequence[Step]
    assignment: dict[str, Any]
    env: dict[str, str]
    cancel_once_written: Path | None


@dataclass
class Result:
    outcome: Answer | Failure | WorkflowError | None = None
    """None if the call was cancelled."""
    record: Record = field(default_factory=Record)
    exchange: Exchange = field(default_factory=Exchange)


class Lab:
    def __init__(self, programs: Programs, home: Path) -> None:
        self.programs = programs
        self.home = home
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, trial: Trial) -> Result:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        try:
            pickle.dump(trial, process.stdin)
            process.stdin.flush()
            result: Result = pickle.load(process.stdout)
        except BaseException:  # Such as a timeout, whose late result the next test must not get.
            self.close()
            raise
        return result

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _start(self) -> subprocess.Popen[bytes]:
        env = {
            "HOME": str(self.home),
            "PATH": f"{self.programs.node_folder}:/usr/bin:/bin",
            "PYTHONPATH": f"{Path(__file__).parents[2]}:{self.programs.dsh_packages}",
            KEY_NAME: KEY,
        }
        return subprocess.Popen(
            in_namespace(f"from {__name__} import serve; serve()"),
            cwd=self.home,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )


def in_namespace(code: str) -> list[str]:
    """Returns a command that runs Python code with no network, until it calls `raise_loopback`."""
    as_root = ["--map-root-user"] if os.geteuid() else []
    return ["unshare", "--net", *as_root, sys.executable, "-c", code]


def serve() -> None:
    raise_loopback()
    with suppress(EOFError):
        while True:
            trial = pickle.load(sys.stdin.buffer)
            pickle.dump(asyncio.run(_try(trial)), sys.stdout.buffer)
            sys.stdout.flush()


def raise_loopback() -> None:
    set_flags, up = 0x8914, 0x1  # SIOCSIFFLAGS and IFF_UP: a new machine may not have `ip`.
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


async def _try(trial: Trial) -> Result:
    result = Result()
    async with play(trial.script, result.exchange) as origin:
        described = trial.settings.model_dump_json(exclude_unset=True).replace(ORIGIN, origin)
        settings = Settings.model_validate_json(described)
        env = {name: value.replace(ORIGIN, origin) for name, value in trial.env.items()}
        with patch.dict(os.environ, env), suppress(asyncio.CancelledError):
            try:
                result.outcome = await _answer(settings, trial, result.record)
            except WorkflowError as error:
                result.outcome = error
    return result


async def _answer(settings: Settings, trial: Trial, record: Record) -> Answer | Failure:
    async with aclosing(Providers(settings)) as providers:
        provider = await providers.get(settings.provider)
        call = asyncio.create_task(provider.answer(assign(recorder=record, **trial.assignment)))
        if sign := trial.cancel_once_written:
            while not (call.done() or (sign.exists() and sign.read_text())):
                await asyncio.wait([call], timeout=0.02)
            call.cancel()
        return await call
