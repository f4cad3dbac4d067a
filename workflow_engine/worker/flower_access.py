"""Lets Flower's own pages revoke tasks, for the person who started it and nobody else."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
from flower.api import BaseApiHandler
from flower.api.control import ControlHandler, TaskRevoke
from flower.api.workers import ListWorkers
from flower.views.monitor import Metrics
from tornado.options import options
from tornado.web import HTTPError, authenticated

from workflow_engine.core.addresses import is_loopback
from workflow_engine.worker.hooks import require

_NEEDS_LOGIN = "This needs a login: start `wfe flower` with FLOWER_BASIC_AUTH=USER:PASSWORD"

Address = tuple[str, int]


def guard_handlers() -> None:
    require(BaseApiHandler, "prepare", "write_error", "unauthenticated_api")
    refuse_without_login, write_error = BaseApiHandler.prepare, BaseApiHandler.write_error

    def prepare(handler: Any) -> None:
        is_open = options.basic_auth or options.auth or handler.unauthenticated_api
        if is_open or not isinstance(handler, ControlHandler | ListWorkers):
            refuse_without_login(handler)
        elif not (isinstance(handler, TaskRevoke | ListWorkers) and _is_owners_page(handler)):
            raise HTTPError(HTTPStatus.UNAUTHORIZED, _NEEDS_LOGIN)

    def write_error_with_challenge(handler: Any, status_code: int, **kwargs: Any) -> None:
        # A browser that logged in at /task/ID sends its login to /api/ only when asked for it.
        if status_code == HTTPStatus.UNAUTHORIZED and options.basic_auth:
            handler.set_header("WWW-Authenticate", 'Basic realm="flower"')
        write_error(handler, status_code, **kwargs)

    BaseApiHandler.prepare, BaseApiHandler.write_error = prepare, write_error_with_challenge
    Metrics.get = authenticated(Metrics.get)  # Flower leaves this page open to all


def _is_owners_page(handler: Any) -> bool:
    """Returns whether one of Flower's pages sent the request, from a browser of this user's."""
    request = handler.request
    connection = request.connection.stream.socket
    return (
        request.headers.get("Sec-Fetch-Site") == "same-origin"
        and is_loopback(urlsplit(f"//{request.host}").hostname or "")  # stops DNS rebinding
        and connection.family != socket.AF_UNIX
        and is_own_socket(connection.getpeername()[:2], connection.getsockname()[:2])
    )


def is_own_socket(local: Address, remote: Address) -> bool:
    """Returns whether the TCP socket with these two ends belongs to this process's user."""
    return (local, remote) in (_own_on_linux() if sys.platform == "linux" else _own_elsewhere())


def _own_on_linux() -> Iterator[tuple[Address, Address]]:
    """Reads the kernel's tables, since psutil does not give a socket's user."""
    for table in Path("/proc/net").glob("tcp*"):
        for row in table.read_text().splitlines()[1:]:
            _, local, remote, _, _, _, _, uid, _, inode, *_ = row.split()
            if int(uid) == os.geteuid() and inode != "0":  # A closed socket is listed as root's.
                yield _address_in(local), _address_in(remote)


def _address_in(text: str) -> Address:
    host, port = text.split(":")
    words = (int(host[at : at + 8], 16) for at in range(0, len(host), 8))
    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
    family = socket.AF_INET if len(packed) == 4 else socket.AF_INET6
    return socket.inet_ntop(family, packed), int(port, 16)


def _own_elsewhere() -> Iterator[tuple[object, object]]:
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().effective == os.geteuid():
                yield from ((found.laddr, found.raddr) for found in process.net_connections("tcp"))
