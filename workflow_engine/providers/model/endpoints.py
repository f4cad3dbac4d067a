"""Turns a model's name into a client that is ready for requests."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial

import httpx2
from pydantic_ai import ModelSettings, UserError
from pydantic_ai.models import Model, infer_model

from workflow_engine.core.errors import cannot_start
from workflow_engine.core.model_settings import ModelAlias, Prices
from workflow_engine.core.settings import Settings
from workflow_engine.machine.secrets import command_environment
from workflow_engine.providers.local.server import LocalServer
from workflow_engine.providers.model.http import HttpClient
from workflow_engine.providers.model.output_limits import OutputLimit
from workflow_engine.providers.model.vendors import key_for, sdk_for, stop_retries
from workflow_engine.providers.models import is_local, model_fault, resolve_model
from workflow_engine.providers.rate_limits import rate_limit_of
from workflow_engine.store.rate_limits import ModelLimit

_STALL_SECONDS = 300
_STALL_SECONDS_WITH_THINKING = 1200  # Some vendors send nothing while their model thinks.
_LOCAL = {
    "max_output_tokens": 1024,
    "output_mode": "native",
    "tools": False,
    "prices": Prices(input=0, output=0),
}
_MIN_KEY_LENGTH = 8  # Removing a stand-in such as "none" would only garble an error.
_MAX_ERROR_LENGTH = 1000
# These use the machine's own logins, and the first runs a coding agent outside the call's rights.
_ONLY_BY_ALIAS = {"claude-agent", "github-copilot", "openai-chatgpt", "openai-codex"}


@dataclass(frozen=True)
class Endpoint:
    name: str
    """The model's id, as usage and errors give it."""
    alias: ModelAlias
    model: Model
    settings: ModelSettings
    key: str | None = field(repr=False)
    output_limit: OutputLimit
    rate_limit: ModelLimit
    stall_seconds: float | None
    fallbacks: tuple[Callable[[], Awaitable[Endpoint]], ...] = ()
    """Each opens its endpoint, which is left until it is needed."""

    @property
    def host(self) -> str:
        return httpx2.URL(self.model.base_url or "").netloc.decode()

    def redact(self, error: str) -> str:
        if self.key and len(self.key) >= _MIN_KEY_LENGTH:
            error = error.replace(self.key, "[key]")
        return error[:_MAX_ERROR_LENGTH]


class Endpoints:
    """Opens each model's endpoint once, and keeps it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._http = HttpClient()
        self._endpoints: dict[tuple[str, str | None], asyncio.Task[Endpoint]] = {}
        self._servers: dict[str, LocalServer] = {}

    async def get(self, name: str, vendor: str | None) -> Endpoint:
        key = name, vendor
        if key not in self._endpoints:
            self._endpoints[key] = asyncio.create_task(self._open(key))
        opening = self._endpoints[key]
        return opening.result() if opening.done() else await asyncio.shield(opening)

    async def aclose(self) -> None:
        for opening in (openings := list(self._endpoints.values())):
            opening.cancel()
        await asyncio.gather(*openings, return_exceptions=True)
        await asyncio.gather(*(server.stop() for server in self._servers.values()))
        await self._http.aclose()

    async def _open(self, key: tuple[str, str | None]) -> Endpoint:
        try:
            alias = self._alias(*key)
            for name in alias.fallback:
                self._alias(name, None)  # A wrong name should not wait for an outage to be found.
            server = await self._server(alias.id) if is_local(alias.id) else None
            # In a thread, because each vendor's SDK takes up to a second to import.
            endpoint = await asyncio.to_thread(self._connect, alias, server)
            fallbacks = tuple(partial(self.get, name, None) for name in alias.fallback)
            return replace(endpoint, fallbacks=fallbacks)
        except BaseException:
            self._endpoints.pop(key, None)
            raise

    def _alias(self, name: str, vendor: str | None) -> ModelAlias:
        if fault := model_fault(self._settings, name, vendor):
            raise cannot_start(fault)
        alias = resolve_model(self._settings, name, vendor)
        if name not in self._settings.models and alias.id.partition(":")[0] in _ONLY_BY_ALIAS:
            raise cannot_start(f"{alias.id} uses this machine's login; give it a [models.*] alias")
        return alias

    async def _server(self, name: str) -> LocalServer:
        if name not in self._servers or self._servers[name].has_failed:
            self._servers[name] = LocalServer(name, command_environment(self._settings))
        await self._servers[name].ready()
        return self._servers[name]

    def _connect(self, declared: ModelAlias, server: LocalServer | None) -> Endpoint:
        name, alias = declared.id, _served(declared, server) if server else declared
        try:
            key = server.key if server else key_for(alias)
            sdk = sdk_for(alias, key, self._http)
            model = infer_model(alias.id, lambda _: sdk)
            without_retries = stop_retries(sdk, model)
        except (UserError, ValueError, ImportError) as error:
            raise cannot_start(f"model {name!r} cannot be used: {error}") from None
        output_limit = OutputLimit.of(alias, model)
        settings = ModelSettings(max_tokens=output_limit.tokens) | without_retries
        if not alias.tools:
            # It is about tool results, and is a late system message, which some templates refuse.
            settings["framing_announcement"] = "never"
        rate_limit = rate_limit_of(self._settings, declared)
        # A local server is silent while it works through the requests before this one.
        stall_seconds = None if server else _stall_seconds(model)
        return Endpoint(name, alias, model, settings, key, output_limit, rate_limit, stall_seconds)


def _stall_seconds(model: Model) -> float:
    thinks = model.profile.get("supports_thinking")
    return _STALL_SECONDS_WITH_THINKING if thinks else _STALL_SECONDS


def _served(alias: ModelAlias, server: LocalServer) -> ModelAlias:
    address = {"id": "openai-chat:local", "base_url": f"{server.url}/v1"}
    unset = {key: value for key, value in _LOCAL.items() if key not in alias.model_fields_set}
    return alias.model_copy(update=unset | address)
