"""The HTTP client of every model: no cap on connections, and no wait that ends before the call."""

import socket
import sys
from collections import Counter
from itertools import count
from typing import Any

import httpx2

_REQUESTS_PER_POOL = 64
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
# A request that timed out may have been paid for, so only the call's deadline ends one.
# It is a day and not None, which Google's SDK would turn into ten minutes.
PATIENCE_SECONDS = 24 * 3600
_TIMEOUT = httpx2.Timeout(PATIENCE_SECONDS, connect=30)
_PROBE_AFTER_SECONDS = 60
if sys.platform == "darwin":
    _PROBE_AFTER = socket.TCP_KEEPALIVE
else:
    _PROBE_AFTER = socket.TCP_KEEPIDLE


class HttpClient(httpx2.AsyncClient):
    """Spreads requests over small pools, since a pool looks at all its connections for each one."""

    def __init__(self) -> None:
        self._tls = httpx2.create_ssl_context()
        super().__init__(timeout=_TIMEOUT, verify=self._tls)
        self._pools: list[httpx2.AsyncClient] = []
        self._load: Counter[int] = Counter()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        index = next(index for index in count() if self._load[index] < _REQUESTS_PER_POOL)
        if index == len(self._pools):
            self._pools.append(self._new_pool())
        request.extensions["trace"] = _keep_alive
        self._load[index] += 1
        try:
            return await self._pools[index].send(request, **options)
        finally:
            self._load[index] -= 1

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


async def _keep_alive(event: str, info: dict[str, Any]) -> None:
    """Turns on TCP keep-alive, since routers drop a connection that is silent while a model thinks.

    A transport takes socket options too, but a client that is given one ignores HTTPS_PROXY.
    """
    if event.endswith("connect_tcp.complete"):
        connection = info["return_value"].get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        connection.setsockopt(socket.IPPROTO_TCP, _PROBE_AFTER, _PROBE_AFTER_SECONDS)
