"""Matches workspaces to a worker's globs: which it may open, and the `setup` of each."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from workflow_engine.core.addresses import local_path, on_network, without_credentials
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import Workspace


def is_allowed(workspace: Workspace, globs: Iterable[str]) -> bool:
    """Returns whether a glob names the workspace or something above it, from the text alone."""
    return _any_covers(globs, workspace.address)


def is_allowed_here(workspace: Workspace, globs: Iterable[str]) -> bool:
    """As `is_allowed`, but through this machine's links, so that none leads out of a grant."""
    return _any_covers(map(_resolved, globs), _resolved(workspace.address))


def setup_for(workspace: Workspace, settings: Settings) -> str | None:
    """Returns the `setup` of the first `[workspace."GLOB"]` that matches, or the general one."""
    for glob, table in settings.workspace.items():
        if table.setup is not None and is_allowed(workspace, [glob]):
            return table.setup
    return settings.setup


def _resolved(address: str) -> str:
    path = local_path(address)
    return os.path.realpath(path) if path else address


def _any_covers(globs: Iterable[str], address: str) -> bool:
    plain = local_path(address) or (on_network(address) and without_credentials(address) == address)
    if not plain or ".." in Path(unquote(address).replace(":", "/")).parts:
        return False
    steps = _steps(address)
    return any(
        len(pattern) <= len(steps) and all(map(fnmatchcase, steps, pattern, strict=False))
        for pattern in map(_steps, globs)
    )


def _steps(address: str) -> list[str]:
    """Splits an address into steps, so that a `*` in a host's name cannot match the path."""
    path = local_path(address)
    return list(path.parts) if path else re.split("[:/]", address.rstrip("/"))
