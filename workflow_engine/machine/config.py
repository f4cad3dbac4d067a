"""Reads the settings from wfe.toml files, then WFE_* variables, then flags.

A wfe.toml that arrives with a clone may not run a command or send a key anywhere until the
user has trusted it.
"""

import hashlib
import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.limits import Limits
from workflow_engine.core.models import violations
from workflow_engine.core.settings import Settings
from workflow_engine.machine.files import read_text
from workflow_engine.machine.folders import config_folder

FILE_NAME = "wfe.toml"

_TABLES = ("models", "providers", "mcp", "limits", "workspace", "forges")
_LISTS = ("allow", "workspaces", "sandbox_read", "tools", "web_private_hosts")

Layer = dict[str, Any]

_ANY_FLEETS_SLOTS = 16


def load_settings(**flags: Any) -> Settings:
    """Returns the settings. `flags` override settings or limits by name, unless they are None."""
    users_file = config_folder() / FILE_NAME
    merged = _read(users_file) if users_file.is_file() else {}
    project_file = Path(FILE_NAME).absolute()
    if named := os.environ.get("WFE_CONFIG"):
        merged = _merge(merged, _read(Path(named).expanduser()))
    elif project_file.is_file() and project_file != users_file:
        merged = _merge(merged, _read(project_file, users_own=_validate(merged, users_file)))
    merged = _merge(merged, _from_environment(os.environ))
    _validate(merged, "the WFE_* variables")
    return _validate(_merge(merged, _nest(flags)), "the options")


def settings_files() -> list[Path]:
    """Returns every file that this process may have read settings from."""
    names = [str(config_folder() / FILE_NAME), FILE_NAME, os.environ.get("WFE_CONFIG")]
    with suppress(FileNotFoundError):  # The current directory has been deleted.
        return [Path(name).expanduser().absolute() for name in names if name]
    return [Path(name) for name in names if name and Path(name).is_absolute()]


def _read(path: Path, users_own: Settings | None = None) -> Layer:
    """Reads one file. With `users_own`, it may go beyond those settings only if it is trusted."""
    text = read_text(path, "settings file", ErrorCode.SETTINGS_INVALID)
    try:
        layer = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _invalid(path, str(error)) from None
    settings = _validate(layer, path)
    if users_own is not None:
        _check_trust(path, text, settings, users_own)
    return layer


def _from_environment(environment: Mapping[str, str]) -> Layer:
    names = [*Settings.model_fields.keys() - _TABLES, *Limits.model_fields]
    values = {name: environment.get(f"WFE_{name.upper()}") or None for name in names}
    lists = {name: value.split(",") for name in _LISTS if (value := values[name])}
    return _nest(values | lists)


def _nest(flat: Mapping[str, Any]) -> Layer:
    layer = {name: value for name, value in flat.items() if value is not None}
    limits = {name: layer.pop(name) for name in Limits.model_fields if name in layer}
    return _merge(layer, {"limits": limits})


def _merge(under: Layer, over: Layer) -> Layer:
    """Merges two layers. An alias or provider is replaced whole, so no key changes endpoint."""
    tables = {
        name: {**under[name], **over[name]} for name in _TABLES if name in under.keys() & over
    }
    return under | over | tables


def _validate(layer: Layer, source: object) -> Settings:
    try:
        return Settings.model_validate(layer)
    except ValidationError as error:
        raise _invalid(source, violations(error)) from None


def _invalid(source: object, problem: str) -> WorkflowError:
    return WorkflowError(ErrorCode.SETTINGS_INVALID, f"invalid settings in {source}: {problem}")


def trust(path: Path, text: str) -> None:
    mark = _trust_mark(path, text)
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def _check_trust(path: Path, text: str, asked: Settings, users_own: Settings) -> None:
    keys = _needing_trust(asked, users_own)
    if keys and not _trust_mark(path, text).exists():
        raise WorkflowError(
            ErrorCode.SETTINGS_INVALID,
            f"{path} sets {', '.join(keys)}, which a file that came with a repository may not do "
            "unasked; read it, and then run `wfe trust`",
        )


def _needing_trust(asked: Settings, users_own: Settings) -> list[str]:
    keys = asked.model_fields_set - {"limits"}
    if asked.model in users_own.models:
        keys.remove("model")
    for name in asked.limits.model_fields_set:
        limit, own_limit = getattr(asked.limits, name), getattr(users_own.limits, name)
        if name == "max_concurrent_agents":  # where 0 is not the lowest
            limit, own_limit = limit or own_limit * 2, own_limit or _ANY_FLEETS_SLOTS
        if limit > own_limit:
            keys.add(f"limits.{name}")
    return sorted(keys)


def _trust_mark(path: Path, text: str) -> Path:
    """Returns the file that marks this text, at this path, as trusted.

    The path counts because a command in the file runs whatever is beside it.
    """
    content = bytes(path.resolve()) + b"\0" + text.encode()
    return config_folder() / "trusted" / hashlib.sha256(content).hexdigest()
