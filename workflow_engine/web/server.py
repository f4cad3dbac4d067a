"""Turns the flags of `wfe serve` into a server, and runs it until it is told to stop."""

import re
import secrets
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import uvicorn

from workflow_engine.api import Engine
from workflow_engine.core.addresses import is_loopback
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.options import StartOptions, check_options
from workflow_engine.core.settings import Settings
from workflow_engine.machine.files import read_text
from workflow_engine.machine.folders import data_folder
from workflow_engine.web.app import create_app
from workflow_engine.web.guard import AccessRules
from workflow_engine.web.site import Site

_GRACE_SECONDS = 2
_LIMIT_FLAGS = {"max_concurrent_agents", "max_total_agents"}
_TOKEN_FILE = "serve-token"


@dataclass(frozen=True, kw_only=True)
class ServerFlags:
    host: str
    port: int
    token_file: Path | None
    no_token: bool
    flower_url: str | None

    def token(self, settings: Settings) -> str | None:
        if self.no_token:
            if self.token_file or not is_loopback(self.host):
                raise invalid_argument("--no-token needs a loopback --host, and no --token-file")
            return None
        if self.token_file is None:
            return _lasting_token(data_folder(settings) / _TOKEN_FILE)
        return _token_in(self.token_file)

    def flower(self) -> str | None:
        if self.flower_url and not self.flower_url.startswith(("http://", "https://")):
            raise invalid_argument("--flower-url must begin with http:// or https://")
        return self.flower_url and self.flower_url.rstrip("/")


async def serve(
    flags: ServerFlags, settings: Settings, defaults: StartOptions, announce: Callable[[str], None]
) -> None:
    """Serves until a signal, and passes the link to the pages to `announce` once it listens."""
    # Detached, so that stopping the server stops no run.
    options = defaults | StartOptions(detach=True)
    check_options(options)
    limits, token = settings.limits, flags.token(settings)
    has_terms = any(defaults.values()) or bool(limits.model_fields_set & _LIMIT_FLAGS)
    serves_owner = bool(token and is_loopback(flags.host) and not (settings.redis_url or has_terms))
    # Each limit is set by name, or a resumed run would keep a higher one of its own.
    engine = Engine() if serves_owner else Engine(**limits.model_dump())
    site = Site(engine, options, flags.flower(), serves_owner)
    rules = AccessRules(token=token, is_local=is_loopback(flags.host), limits=limits)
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
            # A service gives its own token, and its output is kept in logs.
            announce(_link(listener, "YOUR_TOKEN" if flags.token_file else rules.token))
            await server.serve([listener])


def _lasting_token(path: Path) -> str:
    """Returns this user's token, made once, so that open pages outlive a restart."""
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                print(secrets.token_urlsafe(32), file=draft, flush=True)
                path.hardlink_to(draft.name)  # Of two servers that start together, the first wins.
    except OSError as error:
        message = f"cannot keep a token in {path}: {error.strerror}; pass --token-file"
        raise invalid_argument(message) from None
    return _token_in(path)


def _token_in(path: Path) -> str:
    token = read_text(path, "token file").strip()
    if not re.fullmatch(r"[A-Za-z0-9._~+/=-]{16,}", token):
        raise invalid_argument(
            f"{path} must hold a token of 16 or more letters, digits or ._~+/=-; "
            "make one with `openssl rand -hex 32`"
        )
    return token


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
