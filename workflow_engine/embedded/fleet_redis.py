"""`wfe redis`: serves WFE_REDIS_URL, with settings that lose nothing."""

import asyncio
import os
from collections.abc import Sequence
from typing import NoReturn
from urllib.parse import unquote_to_bytes, urlsplit

from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
from workflow_engine.core.settings import Settings
from workflow_engine.embedded.server import DURABLE, as_flags, cannot_keep_runs, find_redis
from workflow_engine.machine.folders import data_folder
from workflow_engine.machine.locks import try_lock
from workflow_engine.store.connection import new_connection

_USUAL_PORT = 6379


def become_redis(settings: Settings, words: Sequence[str]) -> NoReturn:
    """Replaces this process with Redis. `words` are Redis's options, which override ours."""
    host, port, password = _parts_of(settings.redis_url or "redis://")
    folder = data_folder(settings) / "fleet"
    config = folder / "redis.conf"  # since anyone can read a command line
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (lock := try_lock(folder / "redis.lock")) is None:
            raise invalid_argument(f"a Redis has {folder} already; stop it, or set WFE_HOME")
        escaped = "".join(rf"\x{byte:02x}" for byte in password)
        config.write_text(f'requirepass "{escaped}"\n')
    except OSError as error:
        raise cannot_keep_runs(folder, error) from None
    os.set_inheritable(lock.fileno(), True)
    program = asyncio.run(find_redis())
    options = DURABLE | {"dir": str(folder), "bind": host, "port": str(port)}
    os.execv(program, [str(program), str(config), *as_flags(options), *words])


def _parts_of(redis_url: str) -> tuple[str, int, bytes]:
    new_connection(redis_url)  # refuses a bad URL
    url = urlsplit(redis_url)
    if url.scheme != "redis" or url.username or not (url.hostname and url.password):
        raise WorkflowError(
            ErrorCode.SETTINGS_INVALID,
            "`wfe redis` serves WFE_REDIS_URL; set that to redis://:PASSWORD@127.0.0.1:6379/0, "
            "with a password of your own",
        )
    return url.hostname, url.port or _USUAL_PORT, unquote_to_bytes(url.password)
