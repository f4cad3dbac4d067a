"""`wfe redis`: a Redis for a fleet, with settings that lose nothing."""

import asyncio
import os
from collections.abc import Sequence
from typing import NoReturn

from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.settings import Settings
from workflow_engine.embedded.locks import try_lock
from workflow_engine.embedded.server import DURABLE, as_flags, cannot_keep_runs, find_redis
from workflow_engine.machine.folders import data_folder


def become_redis(settings: Settings, words: Sequence[str]) -> NoReturn:
    """`words` are Redis's own options, which beat those here."""
    folder = data_folder(settings) / "fleet"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = try_lock(folder / "redis.lock")
    except OSError as error:
        raise cannot_keep_runs(folder, error) from None
    if lock is None:
        raise invalid_argument(
            f"a Redis is using {folder} already; stop it, or set another WFE_HOME"
        )
    os.set_inheritable(lock.fileno(), True)
    program = asyncio.run(find_redis())
    options = DURABLE | {"dir": str(folder), "bind": "127.0.0.1"}
    os.execv(program, [str(program), *as_flags(options), *words])
