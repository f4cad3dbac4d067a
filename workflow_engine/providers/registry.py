"""Providers by name. Light to import: a provider's own module is loaded at its first call."""

import asyncio
import pkgutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from pydantic import ValidationError

from workflow_engine.core.errors import ErrorCode, WorkflowError, cannot_start
from workflow_engine.core.models import SettingsTable, violations
from workflow_engine.core.settings import CommandOptions, Settings
from workflow_engine.core.workers import ProviderFeatures
from workflow_engine.providers.protocol import Provider

Factory = Callable[[Settings, Mapping[str, Any]], Provider]
"""Takes the settings and the other keys of the provider's table. It is called in a thread."""

_BUILT_IN = {
    "model": "workflow_engine.providers.model.provider:ModelProvider",
    "echo": "workflow_engine.providers.echo:Echo",
    "command": "workflow_engine.providers.command:Command",
    "claude-code": "workflow_engine.providers.coding.claude_code:ClaudeCode",
    "codex": "workflow_engine.providers.coding.codex:Codex",
    "dsh": "workflow_engine.providers.coding.dsh:Dsh",
}
# Built-in providers declare their features here, so that a client need not import them.
_FEATURES = {
    "model": ProviderFeatures(
        reports_cost=True,
        obeys_rights=True,
        uses_aliases=True,
        saves_turns=True,
        caches_answers=True,
        sends_batches=True,
        takes_attachments=True,
    ),
    "echo": ProviderFeatures(
        reports_cost=True, obeys_rights=True, calls_model=False, takes_attachments=True
    ),
    "command": ProviderFeatures(),
    "claude-code": ProviderFeatures(reports_cost=True, obeys_rights=True),
    "codex": ProviderFeatures(obeys_rights=True),
    "dsh": ProviderFeatures(obeys_rights=True),
}
# The options that can be checked without loading their provider. Others check their own.
_OPTIONS: dict[str, type[SettingsTable]] = {
    "model": SettingsTable,
    "echo": SettingsTable,
    "command": CommandOptions,
}
_registered: dict[str, Factory] = {}


def register_provider(name: str, factory: Factory) -> None:
    """Adds a provider to this process and its embedded workers. It can also be a table's `kind`."""
    _registered[name] = factory


def registered_providers() -> dict[str, Factory]:
    return dict(_registered)


def provider_names(settings: Settings) -> set[str]:
    # `command` is only a kind: it is nothing without a table that names the program.
    return _kinds().keys() - {"command"} | settings.providers.keys()


def provider_features(settings: Settings) -> dict[str, ProviderFeatures]:
    kinds = {name: table.kind for name, table in settings.providers.items()}
    return {name: _features(kinds.get(name, name)) for name in sorted(provider_names(settings))}


def validate_providers(settings: Settings) -> None:
    for name, table in settings.providers.items():
        if table.kind not in _kinds():
            _check_import_path(name, table.kind)
        if options := _OPTIONS.get(table.kind):
            try:
                options.model_validate(table.options)
            except ValidationError as error:
                raise _bad_table(name, violations(error)) from None


def _check_import_path(name: str, kind: str) -> None:
    if ":" not in kind:
        known = ", ".join(sorted(_kinds()))
        raise _bad_table(name, f"kind: {kind!r} is none of {known}, nor a package.module:Class")
    try:
        factory = _factory(kind)
    except (Exception, SystemExit) as error:
        raise _bad_table(
            name,
            f"kind: {kind!r} cannot be imported ({type(error).__name__}: {error}); "
            "install its package, or add its folder to PYTHONPATH",
        ) from None
    if not callable(factory):
        raise _bad_table(name, f"kind: {kind!r} is not a class or a function")


class Providers:
    """The providers of one worker, each made when it is first needed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._made: dict[str, Provider] = {}
        self._making: dict[str, asyncio.Task[Provider]] = {}

    async def get(self, name: str) -> Provider:
        if name in self._made:
            return self._made[name]
        if name not in self._making:
            self._making[name] = asyncio.create_task(self._make(name))
        return await asyncio.shield(self._making[name])

    async def aclose(self) -> None:
        await asyncio.gather(*self._making.values(), return_exceptions=True)
        made, self._made = self._made, {}
        await asyncio.gather(*(provider.aclose() for provider in made.values()))

    async def _make(self, name: str) -> Provider:
        try:
            self._made[name] = await asyncio.to_thread(self._load, name)
        finally:
            del self._making[name]
        return self._made[name]

    def _load(self, name: str) -> Provider:
        if name not in (names := provider_names(self._settings)):
            raise cannot_start(f"unknown provider {name!r}; use one of {', '.join(sorted(names))}")
        table = self._settings.providers.get(name)
        try:
            factory = _factory(table.kind if table else name)
            return factory(self._settings, table.options if table else {})
        except WorkflowError:
            raise
        except ValidationError as error:
            raise cannot_start(f"invalid [providers.{name}]: {violations(error)}") from None
        except Exception as error:
            raise cannot_start(f"provider {name!r} failed to load: {error!r}") from error


def _factory(kind: str) -> Factory:
    source = _kinds().get(kind, kind)
    return pkgutil.resolve_name(source) if isinstance(source, str) else source


def _features(kind: str) -> ProviderFeatures:
    if kind in _FEATURES and kind not in _registered:
        return _FEATURES[kind]
    with suppress(Exception):  # A plug-in that cannot be loaded says so at its first call.
        return ProviderFeatures.model_validate(_factory(kind).features)  # type: ignore[attr-defined]
    return ProviderFeatures()


def _kinds() -> dict[str, str | Factory]:
    return {**_plug_ins(), **_BUILT_IN, **_registered}


@cache
def _plug_ins() -> dict[str, str]:
    points = entry_points(group="workflow_engine.providers")
    return {point.name: f"{point.module}:{point.attr}" for point in points}


def _bad_table(name: str, fault: str) -> WorkflowError:
    return WorkflowError(ErrorCode.SETTINGS_INVALID, f"invalid [providers.{name}]: {fault}")
