"""Requests to a forge's API, with its token. Passing faults and rate limits are waited out."""

import asyncio
import os
import time
from typing import Any

lazy import httpx2

from workflow_engine.core.addresses import without_credentials
from workflow_engine.core.forges import ForgeTable
from workflow_engine.machine.secrets import MASK

RETRY_SECONDS = 120.0
FIRST_PAUSE_SECONDS = 0.5

_RATE_LIMIT_PAUSE_SECONDS = 60  # GitHub asks for this where it names no time.
_MAX_QUOTED = 300
_NEEDED = {
    "github": "the scope `repo`, or the permissions to read contents and write pull requests",
    "gitlab": "the scope `api` and the Developer role",
    "gitea": "the scope `write:repository` and write access",
}


class ForgeError(Exception):
    """A forge cannot be used, or has refused a request. The message holds no token."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(without_credentials(message))
        self.status = status


class ForgeApi:
    def __init__(self, client: httpx2.AsyncClient, table: ForgeTable) -> None:
        self._client = client
        self._table = table
        self._token = _read_token(table.token_env)
        self._seconds_left = RETRY_SECONDS  # for the failed tries of all requests together

    async def request(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        """Returns the JSON of the answer."""
        backoff = FIRST_PAUSE_SECONDS
        while True:
            began = time.monotonic()
            response = await self._send(method, path, body, query)
            if (asked := _pause_asked(response)) is None:
                return self._read(response)
            pause, backoff = max(asked, backoff), backoff * 2
            self._seconds_left -= time.monotonic() - began + pause
            if self._seconds_left < 0:
                raise ForgeError(f"{self._describe(response)}; try again later")
            await asyncio.sleep(pause)

    def weak_token(self, cause: str, status: int | None = None) -> ForgeError:
        fix = f"check that {self._table.token_env} holds a token for this repository"
        return ForgeError(f"{cause}; {fix}, with {_NEEDED[self._table.kind]}", status)

    def unexpected_answer(self) -> ForgeError:
        return ForgeError(
            f"{self._table.api_url} does not answer as the API of {self._table.kind} does; "
            "check the forge's kind and api_url"
        )

    async def _send(
        self, method: str, path: str, body: object, query: dict[str, Any]
    ) -> httpx2.Response | Exception:
        try:
            return await self._client.request(
                method,
                f"{self._table.api_url.rstrip('/')}/{path}",
                params=query,
                json=body,
                headers={"Authorization": f"Bearer {self._token}", "Accept": "application/json"},
                # A renamed repository redirects. The client sends no token to another origin.
                follow_redirects=method == "GET",
            )
        except httpx2.RequestError as error:
            return error
        except httpx2.InvalidURL:
            raise self.unexpected_answer() from None

    def _read(self, response: httpx2.Response | Exception) -> Any:
        assert not isinstance(response, Exception)
        if response.status_code in (401, 403, 404):
            raise self.weak_token(self._describe(response), response.status_code)
        if not response.is_success:
            raise ForgeError(self._describe(response), response.status_code)
        try:
            return response.json()
        except ValueError:
            raise self.unexpected_answer() from None

    def _describe(self, response: httpx2.Response | Exception) -> str:
        if isinstance(response, Exception):
            what, text = "could not be reached", str(response) or type(response).__name__
        else:
            what, text = f"answered {response.status_code}", response.text
        quoted = " ".join(text.replace(self._token, MASK).split())[:_MAX_QUOTED]
        return f"{self._table.api_url} {what} ({''.join(filter(str.isprintable, quoted))})"


def _read_token(variable: str) -> str:
    token = os.environ.get(variable, "").strip()
    if not token:
        raise ForgeError(f"there is no token; set {variable} for every worker that runs scripts")
    # An HTTP client would refuse the header, with an error that quotes it.
    if not (token.isascii() and token.isprintable()):
        raise ForgeError(f"{variable} holds a character that no token has; set it to a token alone")
    return token


def _pause_asked(response: httpx2.Response | Exception) -> float | None:
    """Returns the least seconds to wait before another try, or None if the answer is final."""
    if isinstance(response, Exception):
        return 0
    status, headers = response.status_code, response.headers
    if status not in (403, 408, 429) and status < 500:
        return None
    if (seconds := headers.get("retry-after", "")).isdecimal():
        return float(seconds)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return float(reset) - time.time()
    if status == 403:  # GitHub gives this status for rate limits too.
        return _RATE_LIMIT_PAUSE_SECONDS if "rate limit" in response.text.lower() else None
    return 0
