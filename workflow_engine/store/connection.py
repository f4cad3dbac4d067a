"""Connections to Redis, and what makes a Redis unfit."""

from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection

from workflow_engine.core.errors import ErrorCode, WorkflowError

FORMAT = 2
"""The version of what is stored. A release that changes the layout migrates from this one."""

LOST = (exceptions.RedisError, OSError)
"""Faults that a new connection may cure, such as a read-only server that has failed over."""

RECONNECT_SECONDS = 0.1
SILENCE_SECONDS = 20
"""How long Redis may owe an answer before the connection counts as lost."""

_OLDEST_REDIS = 7


def new_connection(url: str) -> AbstractConnection:
    try:
        pool = ConnectionPool.from_url(
            url, protocol=2, socket_timeout=None, socket_connect_timeout=3, driver_info=None
        )
        connection: AbstractConnection = pool.make_connection()
    except (ValueError, TypeError):
        raise _no_url() from None
    # A bare / or # in a password ends the host early, and `address` would show the rest.
    if "@" in url and not {"host", "path"} & pool.connection_kwargs.keys():
        raise _no_url()
    return connection


def _no_url() -> WorkflowError:
    return WorkflowError(
        ErrorCode.SETTINGS_INVALID,
        "WFE_REDIS_URL is no Redis URL: write redis://[:PASSWORD@]HOST:PORT/DB, "
        "rediss://… or unix:///PATH, with odd characters in the password percent-encoded",
    )


def address(url: str) -> str:
    """The URL without its password, for messages."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def unavailable(url: str, problem: object, fix: str) -> WorkflowError:
    cause = str(problem).rstrip(".") or "no answer"
    message = f"cannot use Redis at {address(url)}: {cause}. {fix}"
    return WorkflowError(ErrorCode.STORE_UNAVAILABLE, message)


def check_server(url: str, stored_format: int, info: dict[str, str]) -> None:
    if stored_format > FORMAT:
        problem = f"it holds stored format {stored_format}, and this release reads up to {FORMAT}"
        raise unavailable(url, problem, "Upgrade workflow-engine on this machine.")
    if int(info["redis_version"].partition(".")[0]) < _OLDEST_REDIS:
        problem = f"it is version {info['redis_version']}"
        raise unavailable(url, problem, f"Use Redis {_OLDEST_REDIS} or later, or Valkey.")
    if info["maxmemory_policy"].startswith("allkeys"):
        problem = f"its maxmemory-policy, {info['maxmemory_policy']}, could drop a run's ledger"
        raise unavailable(url, problem, "Set maxmemory-policy to noeviction.")
