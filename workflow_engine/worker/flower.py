"""Runs Flower on a fleet in this process, until it is told to stop."""

import asyncio
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from flower import command, urls
from flower.app import Flower
from flower.views import BaseHandler
from tornado.options import Error as OptionError
from tornado.options import options

from workflow_engine.core.addresses import is_loopback
from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
from workflow_engine.core.queues import DEFAULT_POOL, queue_name
from workflow_engine.core.settings import Settings
from workflow_engine.store.connection import address, new_connection
from workflow_engine.store.store import check_store
from workflow_engine.worker.flower_access import guard_handlers
from workflow_engine.worker.flower_ledger import LedgerSync
from workflow_engine.worker.hooks import configure, require
from workflow_engine.worker.transport import new_celery

_DEFAULT_QUEUES = [queue_name("agents", DEFAULT_POOL), queue_name("runs", DEFAULT_POOL)]
_DEFAULTS = {
    "address": "127.0.0.1",
    "conf": os.devnull,  # Flower would run any flowerconfig.py that came with a clone
    "enable_events": False,  # workers send them unasked
    "logging": "warning",
    "purge_offline_workers": 3600,  # each start of a worker has a new name
    "tasks_columns": "name,uuid,state,kwargs,result,started,runtime,worker",
}


def run_flower(settings: Settings, words: Sequence[str], say: Callable[[str], None]) -> None:
    if settings.redis_url is None:
        message = "Flower watches a fleet: set WFE_REDIS_URL, such as redis://localhost:6379/0"
        raise WorkflowError(ErrorCode.SETTINGS_INVALID, message)
    _read_options(words)
    _check_access()
    check_store(settings.redis_url)  # Flower would show an empty fleet instead
    asyncio.set_event_loop(asyncio.new_event_loop())
    flower = _build(settings.redis_url)
    sync = LedgerSync(settings.redis_url, flower.events.state)
    sync.install()
    flower.io_loop.add_callback(sync.keep_up)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        say(f"Flower ready at {_listen(flower)}")
        flower.start()
    flower.stop()


def _read_options(words: Sequence[str]) -> None:
    """Applies Flower's options, and refuses unknown ones, which Flower itself would skip."""
    for word in words:
        if not (word.startswith("--") and command.is_flower_option(word)):
            # The word itself may be a password.
            what = word.partition("=")[0] if word.startswith("-") else "a value after a space"
            raise invalid_argument(f"Flower does not take {what}: write its options --NAME=VALUE")
    for name, value in _DEFAULTS.items():
        setattr(options, name, value)
    try:
        command.apply_env_options()
        command.apply_options("wfe flower", words)
    except (OptionError, OSError, ValueError) as error:
        raise invalid_argument(f"invalid options for Flower: {error}") from None
    command.extract_settings()
    command.setup_logging()


def _check_access() -> None:
    """Refuses to listen beyond loopback without a login, since Flower can stop runs and workers."""
    if not all(login.partition(":")[2] for login in options.basic_auth or ()):
        raise invalid_argument("Flower's login has no password: write it as USER:PASSWORD")
    if not (options.basic_auth or options.auth or is_loopback(options.address)):
        raise invalid_argument(
            f"Flower needs a login to listen on {options.address or 'every address'}: "
            "set FLOWER_BASIC_AUTH=USER:PASSWORD"
        )


def _build(redis_url: str) -> Flower:
    require(Flower, "broker_uri")
    require(BaseHandler, "get_broker")
    app = new_celery(redis_url)
    configure(app, task_default_queue=_DEFAULT_QUEUES[0])
    app.set_current()
    flower = Flower(capp=app, options=options, **urls.settings)
    flower.broker_uri = address(redis_url)
    BaseHandler.get_broker = lambda _: _Broker(redis_url)
    guard_handlers()
    return flower


@dataclass(frozen=True)
class _Broker:
    """Measures queues. Flower's own knows neither our transport, nor a socket's database."""

    url: str

    async def queues(self, names: Sequence[str]) -> list[dict[str, object]]:
        connection, lengths = new_connection(self.url), []
        try:
            async with asyncio.timeout(3):
                for name in sorted({*names, *_DEFAULT_QUEUES}):
                    await connection.send_command("LLEN", name)
                    lengths.append({"name": name, "messages": await connection.read_response()})
        finally:
            await connection.disconnect(nowait=True)
        return lengths


def _listen(flower: Flower) -> str:
    """Starts listening, and returns the address to visit."""
    try:
        port = flower.start_http_server()
    except (OSError, OverflowError) as error:
        place = options.unix_socket or f"{options.address}:{options.port}"
        raise invalid_argument(f"Flower cannot listen on {place}: {error}") from None
    scheme = "https" if options.certfile else "http"
    return options.unix_socket or f"{scheme}://{options.address or '0.0.0.0'}:{port}"
