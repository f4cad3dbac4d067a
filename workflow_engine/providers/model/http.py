"""The HTTP client of every model: no cap on connections, and no wait that ends before the call."""

import json
import socket
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any

import httpx2

_REQUESTS_PER_POOL = 64
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
# A request that timed out may have been paid for, so only a stall or a deadline ends one.
# It is a day and not None, which Google's SDK would turn into ten minutes.
PATIENCE_SECONDS = 24 * 3600
_TIMEOUT = httpx2.Timeout(PATIENCE_SECONDS, connect=30)
_PROBE_AFTER_SECONDS = 60
if sys.platform == "darwin":
    _PROBE_AFTER = socket.TCP_KEEPALIVE
else:
    _PROBE_AFTER = socket.TCP_KEEPIDLE
_unstreamed: ContextVar[list[httpx2.Response] | None] = ContextVar("unstreamed", default=None)


@contextmanager
def keeping_unstreamed_reply() -> Iterator[list[httpx2.Response]]:
    """Keeps a plain JSON reply to a streamed request, as the reply to the block's next request."""
    kept: list[httpx2.Response] = []
    token = _unstreamed.set(kept)
    try:
        yield kept
    finally:
        _unstreamed.reset(token)


class HttpClient(httpx2.AsyncClient):
    """Spreads requests over small pools, since a pool looks at all its connections for each one."""

    def __init__(self) -> None:
        self._tls = httpx2.create_ssl_context()
        super().__init__(timeout=_TIMEOUT, verify=self._tls)
        self._pools: list[httpx2.AsyncClient] = []
        self._load: Counter[int] = Counter()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        kept = _unstreamed.get()
        if kept and kept[-1].url == request.url:
            return kept.pop()
        response = await self._send_in_pool(request, **options)
        is_json = response.headers.get("content-type", "").startswith("application/json")
        if kept is not None and response.status_code == 200 and is_json:
            response.status_code = _status_in(await response.aread())
            if response.status_code == 200 and options.get("stream"):
                kept.append(response)
        return response

    async def _send_in_pool(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        index = next(index for index in count() if self._load[index] < _REQUESTS_PER_POOL)
        if index == len(self._pools):
            self._pools.append(self._new_pool())
        request.extensions["trace"] = _keep_alive
        self._load[index] += 1
        try:
            response = await self._pools[index].send(request, **options)
        finally:
            self._load[index] -= 1
        if not response.is_closed and isinstance(response.stream, httpx2.AsyncByteStream):
            self._load[index] += 1
            response.stream = _Body(response.stream, lambda: self._load.subtract([index]))
        return response

    async def aclose(self) -> None:
        for pool in self._pools:
            await pool.aclose()
        await super().aclose()

    def _new_pool(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            timeout=_TIMEOUT,
            verify=self._tls,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            mounts={f"all://{host}": None for host in _LOOPBACK},  # Never through a proxy.
        )


class _Body(httpx2.AsyncByteStream):
    """A streamed body that says when its connection is free."""

    def __init__(self, stream: httpx2.AsyncByteStream, on_close: Callable[[], None]) -> None:
        self._stream = stream
        self._on_close = on_close

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._stream.__aiter__()

    async def aclose(self) -> None:
        self._on_close()
        await self._stream.aclose()


def _status_in(body: bytes) -> int:
    """Returns the status that a reply of 200 should have had. Gateways put errors in them."""
    try:
        reply = json.loads(body)
    except ValueError:
        return 200
    match reply:
        case {"error": {"code": code}} if str(code).isdecimal() and 400 <= int(code) < 600:
            return int(code)
        case {"error": error} if error:
            return 502
        case {"choices": None | []}:
            return 502
    return 200


async def _keep_alive(event: str, info: dict[str, Any]) -> None:
    """Turns on TCP keep-alive, since routers drop a connection that is silent while a model thinks.

    A transport takes socket options too, but a client that is given one ignores HTTPS_PROXY.
    """
    if event.endswith("connect_tcp.complete"):
        connection = info["return_value"].get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        connection.setsockopt(socket.IPPROTO_TCP, _PROBE_AFTER, _PROBE_AFTER_SECONDS)
