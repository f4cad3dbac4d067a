"""Who may ask what. Every check comes before the body is read.

The token travels in a header and never in a cookie, which a browser would send to every
other port of the same host.
"""

import secrets
from dataclasses import dataclass
from http import HTTPStatus

from fastapi.security import HTTPBearer
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workflow_engine.core.addresses import is_loopback
from workflow_engine.core.limits import Limits
from workflow_engine.core.values import how_to_fit
from workflow_engine.web.replies import http_refusal

BEARER = HTTPBearer(auto_error=False)
"""Describes the token in the spec. `Guard` checks it, since FastAPI would read the body first."""

# These hold no data: a page asks for its own, with the token.
_OPEN_PATHS = ("/", "/healthz", "/openapi.json")
_OPEN_FOLDERS = ("/runs/", "/schedules/", "/static/")

_REPLY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class AccessRules:
    token: str | None
    is_local: bool
    """Whether the server listens on loopback alone, where no other name can honestly lead."""
    limits: Limits


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    rules: AccessRules

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)  # A chunked body declares no length.
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_REPLY_HEADERS)
            await send(message)

        try:
            self._check(scope["path"], Headers(scope=scope))
        except HTTPException as error:
            await http_refusal(error)(scope, receive, send_with_headers)
        else:
            await self.app(scope, receive_within_limit, send_with_headers)

    def _check(self, path: str, headers: Headers) -> None:
        if self.rules.is_local and not is_loopback(_name_in(headers.get("host", ""))):
            message = "this server answers only to localhost and to loopback addresses"
            raise HTTPException(HTTPStatus.FORBIDDEN, message)
        if path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            return
        if _is_cross_site(headers):
            raise HTTPException(HTTPStatus.FORBIDDEN, "pages of other sites may not use this API")
        if self.rules.token and not _carries(headers, self.rules.token):
            message = "send the token of `wfe serve`, as `Authorization: Bearer TOKEN`"
            raise HTTPException(HTTPStatus.UNAUTHORIZED, message, {"WWW-Authenticate": "Bearer"})
        self._check_size(int(headers.get("content-length", 0)))

    def _check_size(self, size: int) -> None:
        limits = self.rules.limits
        if size > (max_bytes := limits.max_script_bytes + limits.max_value_bytes):
            raise HTTPException(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                f"the body is over the limit of {max_bytes:,} bytes; "
                f"{how_to_fit(limits.max_value_bytes)}",
            )


def _name_in(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _is_cross_site(headers: Headers) -> bool:
    """Returns whether a page of another site sent the request.

    Browsers send Sec-Fetch-Site only over HTTPS and to loopback. Programs send neither header.
    """
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _carries(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), token.encode())
