"""Finds the primary through Redis Sentinel, and takes connections off a demoted one."""

import asyncio
import socket
import ssl
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit
from weakref import WeakSet

import redis
import redis.asyncio
from redis import exceptions
from redis.connection import parse_url

SCHEMES = ("redis+sentinel", "rediss+sentinel")

_USUAL_PORT = 26379
_POLL_SECONDS = 0.5
_TIMEOUT_SECONDS = 1


class PrimaryDownError(exceptions.ConnectionError):
    """A Sentinel answers, but the primary that it names does not. A failover may be under way."""


class _Watched(Protocol):
    host: str
    port: int

    def hang_up(self) -> None:
        """Breaks the connection, from any thread."""


class Sentinels:
    """The Sentinels of one URL.

    A demoted primary goes on taking writes, which will be lost, until a Sentinel reaches it.
    redis-py's own Sentinel connections stay until then, so a thread here keeps asking.
    """

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        login, _, places = parts.netloc.rpartition("@")
        service, _, db = parts.path.strip("/").partition("/")
        if not service or "@" in parts.path + parts.fragment:
            raise ValueError("no service name, or a password that is not percent-encoded")
        scheme = parts.scheme.removesuffix("+sentinel")
        self.options: dict[str, Any] = dict(
            parse_url(f"{scheme}://{login}@primary/{int(db or 0)}?{parts.query}")
        )
        """What redis-py needs to connect to the primary, but for its address."""
        self.uses_tls = self.options.pop("connection_class", None) is not None
        self._service = unquote(service)
        own = {
            name: self.options.pop(f"sentinel_{name}", None) for name in ("username", "password")
        }
        self._clients = [(place, self._new_client(place, own)) for place in places.split(",")]
        self._connections: WeakSet[_Watched] = WeakSet()
        self._lock = threading.RLock()
        self._is_polling = False

    def find_primary(self) -> tuple[str, int]:
        """Returns the address that the first Sentinel to know the service gives. It blocks."""
        problems, clients = [], self._clients
        for index, (place, client) in enumerate(clients):
            try:
                found = client.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service)
            except exceptions.AuthenticationError:
                problems.append(f"{place} wants another sentinel_password in the URL's query")
            except (exceptions.RedisError, OSError) as error:
                problems.append(f"{place}: {str(error).rstrip('.')}")
            else:
                if found:
                    self._clients = clients[index:] + clients[:index]  # ask this one first
                    return found[0], int(found[1])
                problems.append(f"{place} does not monitor that name")
        raise exceptions.ConnectionError(
            f"no Sentinel names a primary for {self._service!r} ({'; '.join(problems)})"
        )

    def watch(self, connection: _Watched) -> None:
        """Hangs the connection up once the Sentinels name another primary."""
        with self._lock:
            self._connections.add(connection)
            if not self._is_polling:
                self._is_polling = True
                threading.Thread(target=self._poll, name="sentinels", daemon=True).start()

    def forget(self, connection: _Watched) -> None:
        with self._lock:
            self._connections.discard(connection)

    def _new_client(self, place: str, login: dict[str, Any]) -> redis.Redis:
        parts = urlsplit(f"//{place}")
        if not parts.hostname:
            raise ValueError("a Sentinel has no host")
        return redis.Redis(
            host=parts.hostname,
            port=parts.port or _USUAL_PORT,
            ssl=self.uses_tls,
            protocol=2,
            decode_responses=True,
            retry=None,  # type: ignore[arg-type]
            # It keeps the CLIENT SETINFO greeting, whose reply comes after TLS's session tickets.
            # The pool would otherwise take those for unread data, and refuse the connection.
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            **login,
            **{name: value for name, value in self.options.items() if name.startswith("ssl_")},
        )

    def _poll(self) -> None:
        while self._has_connections():
            self._leave_demoted_primary()
            time.sleep(_POLL_SECONDS)

    def _has_connections(self) -> bool:
        with self._lock:
            self._is_polling = bool(self._connections)
            return self._is_polling

    def _leave_demoted_primary(self) -> None:
        with self._lock:
            connections = list(self._connections)
        with suppress(exceptions.ConnectionError):  # a primary works without its Sentinels
            primary = self.find_primary()
            for connection in connections:
                if (connection.host, connection.port) != primary:
                    connection.hang_up()


@cache
def sentinels_of(url: str) -> Sentinels:
    return Sentinels(url)


def new_async_connection(sentinels: Sentinels, **options: Any) -> redis.asyncio.Connection:
    kind = _AsyncSSLConnection if sentinels.uses_tls else _AsyncConnection
    connection = kind(**options | sentinels.options)
    connection.sentinels = sentinels
    return connection


class _AsyncConnection(redis.asyncio.Connection):
    sentinels: Sentinels

    async def _connect(self) -> None:
        self.host, self.port = await asyncio.to_thread(self.sentinels.find_primary)
        try:
            await super()._connect()  # type: ignore[no-untyped-call]
        except ssl.SSLError:
            raise
        except OSError:
            raise PrimaryDownError(f"its primary, {self.host}:{self.port}, is down") from None
        self._loop = asyncio.get_running_loop()
        self.sentinels.watch(self)

    async def disconnect(self, *args: Any, **kwargs: Any) -> None:
        self.sentinels.forget(self)
        await super().disconnect(*args, **kwargs)

    def hang_up(self) -> None:
        if writer := self._writer:
            with suppress(RuntimeError):  # its loop has closed
                self._loop.call_soon_threadsafe(writer.transport.abort)


class _AsyncSSLConnection(_AsyncConnection, redis.asyncio.SSLConnection):
    pass


def blocking_connection_class(sentinels: Sentinels) -> type:
    """Returns a class for a blocking redis-py pool, which ignores the host that it is given."""
    base = redis.SSLConnection if sentinels.uses_tls else redis.Connection

    class Connection(base):  # type: ignore[misc,valid-type]
        def _connect(self) -> Any:
            self.host, self.port = sentinels.find_primary()
            connected = super()._connect()
            sentinels.watch(self)
            return connected

        def hang_up(self) -> None:
            if connected := self._sock:
                with suppress(OSError):  # it has closed meanwhile
                    socket.socket.shutdown(connected, socket.SHUT_RDWR)  # beneath any TLS

    return Connection
