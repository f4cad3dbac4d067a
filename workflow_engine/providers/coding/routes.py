"""Which model a coding agent asks, where, and with which key."""

import os
import re
from dataclasses import dataclass, field

from workflow_engine.core.errors import cannot_start
from workflow_engine.core.provider_settings import ModelAlias, Prices
from workflow_engine.core.settings import Settings
from workflow_engine.providers.coding.options import CodingOptions
from workflow_engine.providers.keys import read_key
from workflow_engine.providers.model_names import CLAUDE_FAMILIES, is_local, resolve_model
from workflow_engine.providers.protocol import Assignment

NO_KEY = "none"
_MODEL_ID = re.compile(r"(?:(?P<vendor>[a-z][\w/-]*):)?(?P<model>.*)", re.DOTALL)


@dataclass(frozen=True)
class Vendor:
    """The maker of a coding agent, whose models it runs."""

    name: str
    """As it starts a model's id. Its variables are NAME_API_KEY and NAME_BASE_URL."""
    families: frozenset[str] = frozenset()
    """The aliases that the program knows by itself."""


@dataclass(frozen=True)
class Route:
    """What is None is left to the program: its default model, its endpoint, its saved login."""

    model: str | None
    base_url: str | None
    key: str | None = field(repr=False)
    prices: Prices | None


def find_route(
    vendor: Vendor, options: CodingOptions, settings: Settings, assignment: Assignment
) -> Route:
    name = assignment.model
    if name is None:
        return _route(vendor, None, options)
    alias = resolve_model(settings, name, assignment.call.provider)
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
    base_url = table.base_url or os.environ.get(f"{vendor.name.upper()}_BASE_URL")
    key: str | None
    if table.api_key_env:
        try:
            key = read_key(table.api_key_env)
        except ValueError as error:
            raise cannot_start(str(error)) from None
    else:
        key = NO_KEY if table.base_url else os.environ.get(f"{vendor.name.upper()}_API_KEY")
    return Route(model, base_url, key, prices)
