"""Which model a coding agent asks, where, and with which key."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field

from workflow_engine.core.errors import cannot_start
from workflow_engine.core.model_settings import ModelAlias, Prices
from workflow_engine.core.models import NonEmpty, SettingsTable
from workflow_engine.core.settings import Settings
from workflow_engine.machine.secrets import read_key
from workflow_engine.providers.models import CLAUDE_FAMILIES, is_local, resolve_model
from workflow_engine.providers.protocol import Assignment

NO_KEY = "none"
_MODEL_ID = re.compile(r"(?:(?P<vendor>[a-z][\w/-]*):)?(?P<model>.*)", re.DOTALL)


class CodingOptions(SettingsTable):
    program: NonEmpty | None = None
    base_url: Annotated[str, Field(pattern=r"^https?://[^/\s]")] | None = None
    api_key_env: NonEmpty | None = None
    pass_env: tuple[NonEmpty, ...] = ()
    """Variables that the program gets although they look like secrets."""


@dataclass(frozen=True)
class Vendor:
    """The maker of a coding agent, whose models it runs."""

    name: str
    """The prefix of its models' ids. Its variables are NAME_API_KEY and NAME_BASE_URL."""
    families: frozenset[str] = frozenset()
    """The aliases that the program knows by itself."""
    takes_bearer_token: bool = False
    """Whether the program also reads NAME_AUTH_TOKEN and NAME_CUSTOM_HEADERS."""
    clouds: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The variable that sends the program to each cloud, with globs for that cloud's variables."""


@dataclass(frozen=True)
class Route:
    """A model, an endpoint and a key. Whichever is None is left to the program's default."""

    model: str | None
    base_url: str | None
    key: str | None = field(repr=False)
    prices: Prices | None
    passed: tuple[str, ...] = ()
    """The worker's variables that belong to this endpoint, although they may look like secrets."""
    withheld: tuple[str, ...] = ()
    """The worker's variables that would send the program somewhere else."""


def find_route(
    vendor: Vendor, options: CodingOptions, settings: Settings, assignment: Assignment
) -> Route:
    name, asked = assignment.model, assignment.call.provider
    if asked and asked.partition("-")[0] != vendor.name:
        raise cannot_start(
            f"the call's provider is {asked!r}, but this coding agent runs {vendor.name} models; "
            "`provider` names a model's vendor, so leave it out"
        )
    if name is None:
        return _route(vendor, None, options)
    alias = resolve_model(settings, name, asked if assignment.call.model else None)
    parts = _MODEL_ID.fullmatch(alias.id)
    assert parts
    if parts["vendor"]:
        runs_it = parts["vendor"].partition("-")[0] == vendor.name
    else:
        runs_it = alias.id not in CLAUDE_FAMILIES - vendor.families
    if runs_it and not is_local(alias.id):
        return _route(vendor, parts["model"], options, alias)
    if name in vendor.families:  # That alias is for the providers that need one.
        return _route(vendor, name, options)
    raise cannot_start(
        f"this provider runs {vendor.name} models, and {alias.id!r} is not one; name another, "
        f'or give wfe.toml a table [models.NAME] with id = "{vendor.name}:MODEL"'
    )


def _route(
    vendor: Vendor, model: str | None, options: CodingOptions, alias: ModelAlias | None = None
) -> Route:
    prices = alias.prices if alias else None
    # An endpoint and its key come from one table, so that no key goes where it was not meant to.
    table = alias if alias and not (options.base_url or options.api_key_env) else options
    if not (table.base_url or table.api_key_env):
        return _route_from_environment(vendor, model, prices)
    try:
        key = read_key(table.api_key_env) if table.api_key_env else NO_KEY
    except ValueError as error:
        raise cannot_start(str(error)) from None
    base_url = table.base_url or os.environ.get(f"{vendor.name.upper()}_BASE_URL")
    return Route(model, base_url, key, prices, withheld=tuple(vendor.clouds))


def _route_from_environment(vendor: Vendor, model: str | None, prices: Prices | None) -> Route:
    prefix = vendor.name.upper()
    address, key_name, token = f"{prefix}_BASE_URL", f"{prefix}_API_KEY", f"{prefix}_AUTH_TOKEN"
    extras = [token, f"{prefix}_CUSTOM_HEADERS"] if vendor.takes_bearer_token else []
    cloud = [glob for switch, globs in vendor.clouds.items() if _is_on(switch) for glob in globs]
    passed = _variables_matching([*extras, *cloud])
    base_url, key = os.environ.get(address), os.environ.get(key_name, "").strip() or None
    if not base_url or key or token in passed:
        return Route(model, base_url, key, prices, passed)
    # With no credential of its own, the endpoint would be sent the program's saved login.
    if cloud or re.fullmatch(rf"https://api\.{vendor.name}\.com(/v1)?/?", base_url):
        return Route(model, None, None, prices, passed, withheld=(address,))
    raise cannot_start(
        f"{address} is set without credentials, and a saved login is never sent there; "
        f"set {' or '.join([key_name, *extras[:1]])} where the worker runs, or unset {address}"
    )


def _is_on(switch: str) -> bool:
    return os.environ.get(switch, "").strip().lower() in ("1", "true", "yes", "on")


def _variables_matching(globs: list[str]) -> tuple[str, ...]:
    names = (name for name, value in os.environ.items() if value.strip())
    return tuple(name for name in names if any(fnmatchcase(name, glob) for glob in globs))
