"""Connections to Redis, and what makes a Redis unfit."""

from typing import Any
from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.store import sentinel
from workflow_engine.store.refusals import Refusal, describe, refusal_of

FORMAT = 2
"""The version of what is stored. A release that changes the layout migrates from this one."""

LOST = (exceptions.RedisError, OSError)
"""Faults that a new connection may cure, such as a read-only server that has failed over."""

RECONNECT_SECONDS = 0.1
SILENCE_SECONDS = 20
"""How long Redis may owe an answer before the connection counts as lost."""

_MIN_REDIS_VERSION = 7
_OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "socket_timeout": None,
    "socket_connect_timeout": 3,
    "driver_info": None,
}
_FULL_FIX = "Give it more memory or disk, or delete old runs with `wfe prune`."
_CLUSTER_FIX = "Use a Redis with one primary: `cluster-enabled no`, with Sentinel for failover."


def is_sentinel_url(url: str) -> bool:
    return url.partition("://")[0] in sentinel.SCHEMES


def new_connection(url: str) -> AbstractConnection:
    try:
        if is_sentinel_url(url):
            return sentinel.new_async_connection(sentinel.sentinels_of(url), **_OPTIONS)
        pool = ConnectionPool.from_url(url, **_OPTIONS)
        connection: AbstractConnection = pool.make_connection()
    except ValueError, TypeError:
        raise _no_url() from None
    # A bare / or # in a password ends the host early, and `address` would show the rest.
    if "@" in url and not {"host", "path"} & pool.connection_kwargs.keys():
        raise _no_url()
    return connection


def _no_url() -> WorkflowError:
    return WorkflowError(
        ErrorCode.SETTINGS_INVALID,
        "WFE_REDIS_URL is no Redis URL: write redis://[:PASSWORD@]HOST:PORT/DB, "
        "rediss://…, unix:///PATH or redis+sentinel://[:PASSWORD@]HOST:PORT,HOST:PORT/SERVICE/DB, "
        "with odd characters in the password percent-encoded",
    )


def address(url: str) -> str:
    """Returns the URL without its password, for messages."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def database(url: str) -> int:
    return int(new_connection(url).db)


def unavailable(url: str, problem: object, fix: str) -> WorkflowError:
    cause = str(problem).rstrip(".") or "no answer"
    message = f"cannot use Redis at {address(url)}: {cause}. {fix}"
    return WorkflowError(ErrorCode.STORE_UNAVAILABLE, message)


def explain(url: str, error: Exception) -> WorkflowError | None:
    """Returns the error to show for a refusal that somebody has to act on."""
    match refusal_of(error):
        case Refusal.FULL:
            return unavailable(url, describe(error), _FULL_FIX)
        case Refusal.DENIED:
            return lacks_rights(url, describe(error))
        case Refusal.CLUSTER:
            return _in_cluster_mode(url)
        case _:
            return None


def lacks_rights(url: str, problem: str) -> WorkflowError:
    fix = f"Grant the rights that the engine needs: ACL SETUSER USER {acl_rules(database(url))}"
    return unavailable(url, problem, fix)


def acl_rules(db: int) -> str:
    return (
        "~wfe:* ~wfe.* ~_kombu.* ~*.celery.pidbox ~celeryev.* "
        f"&wfe:* &/{db}.celery.pidbox &/{db}.celeryev/* "
        "+@read +@write +@pubsub +@scripting +@transaction +@connection -@dangerous +time +info"
    )


def check_info(url: str, info: dict[str, str]) -> None:
    """Checks what INFO shows. A hosted Redis may leave fields out, or deny the command."""
    version, policy = info.get("redis_version"), info.get("maxmemory_policy", "")
    if info.get("redis_mode", info.get("server_mode")) == "sentinel":
        fix = "Write WFE_REDIS_URL as redis+sentinel://HOST:PORT/SERVICE."
        raise unavailable(url, "it is a Sentinel", fix)
    if info.get("cluster_enabled") == "1":
        raise _in_cluster_mode(url)
    if version and int(version.partition(".")[0]) < _MIN_REDIS_VERSION:
        raise too_old(url, f"version {version}")
    if policy.startswith("allkeys"):
        problem = f"its maxmemory-policy, {policy}, could drop a run's ledger"
        raise unavailable(url, problem, "Set maxmemory-policy to noeviction.")


def check_format(url: str, stored_format: int) -> None:
    if stored_format > FORMAT:
        problem = f"it holds stored format {stored_format}, and this release reads up to {FORMAT}"
        raise unavailable(url, problem, "Upgrade workflow-engine on this machine.")


def too_old(url: str, version: str) -> WorkflowError:
    return unavailable(
        url, f"it is {version}", f"Use Redis {_MIN_REDIS_VERSION} or later, or Valkey."
    )


def _in_cluster_mode(url: str) -> WorkflowError:
    return unavailable(url, "it is in cluster mode, which is not supported", _CLUSTER_FIX)
