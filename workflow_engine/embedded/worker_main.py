"""The embedded worker. Its standard input is a socket, which brings its locks, pool and settings.

When that input ends, its engine is gone, and it stops paying for calls at once.
Only a line that says `detach` makes it see its runs to their end.
"""

import asyncio
import json
import os
import signal
import socket
import sys
import threading

from workflow_engine.core.settings import Settings
from workflow_engine.embedded.plug_ins import install_plug_ins
from workflow_engine.script.pool import ScriptPool
from workflow_engine.store.store import Store
from workflow_engine.worker.app import create_app, run_worker

_SLOTS = 10_000  # each run has a cap of its own
_MAX_LOCKS = 2
_POLL_SECONDS = 0.2


def main() -> None:
    scripts = ScriptPool()  # first, so that it loads while the engine starts Redis
    channel = socket.socket(fileno=sys.stdin.fileno())
    is_wanted, locks, _, _ = socket.recv_fds(channel, 1, _MAX_LOCKS)
    if not is_wanted:
        return
    for lock in locks:
        os.set_inheritable(lock, False)
    pool = sys.stdin.buffer.readline().decode().strip()
    settings = Settings.model_validate(json.loads(sys.stdin.buffer.readline()))
    install_plug_ins(sys.stdin.buffer.readline())
    threading.Thread(target=_follow_engine, args=(settings.redis_url, pool), daemon=True).start()
    app = create_app(settings, pool=pool, runs_pool=pool, new_script_pool=lambda: scripts)
    # No Flower can reach this Redis.
    app.conf.update(worker_send_task_events=False, worker_enable_remote_control=False)
    os._exit(run_worker(app, "embedded", _SLOTS, without_heartbeat=True))


def _follow_engine(url: str, pool: str) -> None:
    if not sys.stdin.buffer.read():
        os._exit(1)
    asyncio.run(_until_idle(url, pool))
    os.kill(os.getpid(), signal.SIGTERM)


async def _until_idle(url: str, pool: str) -> None:
    async with Store(url) as store:
        while pool in await store.fleet.active_pools():  # noqa: ASYNC110 (rare and cheap)
            await asyncio.sleep(_POLL_SECONDS)
