"""Turns the flags of `wfe serve` into a server, and runs it until it is told to stop."""

import re
import secrets
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from workflow_engine.api import Engine
from workflow_engine.core.addresses import is_loopback
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.limits import Limits
from workflow_engine.core.options import StartOptions, check_options
from workflow_engine.machine.files import read_text
from workflow_engine.web.app import create_app
from workflow_engine.web.guard import AccessRules
from workflow_engine.web.site import Site

_GRACE_SECONDS = 2


@dataclass(frozen=True, kw_only=True)
class ServerFlags:
    host: str
    port: int
    token_file: Path | None
    no_token: bool
    flower_url: str | None

    def token(self) -> str | None:
        if self.no_token:
            if self.token_file or not is_loopback(self.host):
                raise invalid_argument("--no-token needs a loopback --host, and no --token-file")
            return None
        if self.token_file is None:
            return secrets.token_urlsafe(32)
        token = read_text(self.token_file, "token file").strip()
        if not re.fullmatch(r"[A-Za-z0-9._~+/=-]{16,}", token):
            raise invalid_argument(
                f"{self.token_file} must hold a token of 16 or more letters, digits or ._~+/=-; "
                "make one with `openssl rand -hex 32`"
            )
        return token

    def flower(self) -> str | None:
        if self.flower_url and not self.flower_url.startswith(("http://", "https://")):
            raise invalid_argument("--flower-url must begin with http:// or https://")
        return self.flower_url and self.flower_url.rstrip("/")


async def serve(
    flags: ServerFlags, limits: Limits, defaults: StartOptions, announce: Callable[[str], None]
) -> None:
    """Serves until a signal, and passes the link to the pages to `announce` once it listens."""
    # Detached, so that stopping the server stops no run.
    options = defaults | StartOptions(detach=True)
    check_options(options)
    # Each limit is set by name, or a resumed run would keep a higher one of its own.
    site = Site(Engine(**limits.model_dump()), options, flags.flower())
    rules = AccessRules(
        token=flags.token(),
        is_local=is_loopback(flags.host),
        max_body_bytes=limits.max_script_bytes + limits.max_value_bytes,
    )
    config = uvicorn.Config(
        create_app(site, rules),
        lifespan="off",
        ws="none",
        log_config=None,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    with _listen(flags.host, flags.port) as listener:
        async with site.engine:
            server = uvicorn.Server(config)
            # uvicorn raises these again when it is done, which would cut the engine's close short.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, server.handle_exit)
            # A token from a file lasts, and a service's output is kept in logs.
            announce(_link(listener, "YOUR_TOKEN" if flags.token_file else rules.token))
            await server.serve([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        message = f"cannot listen: {error.strerror}; choose another --host or --port"
        raise invalid_argument(message) from None
    # asyncio does not set this on a socket made so, and each body would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _link(listener: socket.socket, token: str | None) -> str:
    """Returns the link, with the token in its fragment, which reaches no log or referrer."""
    host, port, *_ = listener.getsockname()
    address = f"[{host}]:{port}" if listener.family == socket.AF_INET6 else f"{host}:{port}"
    return f"http://{address}/" + (f"#token={token}" if token else "")
