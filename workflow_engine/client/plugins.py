"""Finds Claude Code's plug-ins, whose workflows and agent types go by `plugin:name`."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.values import well_formed
from workflow_engine.machine.files import read_text

_MARK = ".claude-plugin"
_MAX_FILE_LENGTH = 4 * 1024 * 1024


@dataclass(frozen=True)
class Plugin:
    name: str
    root: Path

    def places(self, kind: str) -> list[Path]:
        """Returns the folders and files that hold its `agents` or its `workflows`."""
        listed = _manifest(self.root).get(kind)
        names = [kind, *(listed if isinstance(listed, list) else [listed])]
        return [path for name in names if (path := _inside(self.root, name))]


def plugins_in(folder: Path) -> Iterator[Plugin]:
    """Yields the plug-in that a folder is, and those that it holds as a marketplace."""
    if not os.path.isdir(folder / _MARK):  # noqa: PTH112 (it may be unreadable)
        return
    if _manifest(folder):
        yield _plugin(folder, folder.name)
    for entry in _objects(_read(folder / _MARK / "marketplace.json").get("plugins")):
        if root := _inside(folder, entry.get("source")):
            yield _plugin(root, str(entry.get("name", root.name)))


def installed_plugins(folders: list[Path]) -> Iterator[Plugin]:
    """Yields those installed for the user or for one of `folders`, which go from near to far."""
    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    if not (installed := _table(home / "plugins/installed_plugins.json", "plugins")):
        return
    enabled = _table(home / "settings.json", "enabledPlugins")
    for folder in reversed(folders):
        for name in ("settings.json", "settings.local.json"):
            enabled |= _table(folder / ".claude" / name, "enabledPlugins")
    projects = [None, *map(str, folders)]
    for key, installs in installed.items():
        for install in _objects(installs):
            root, is_on = install.get("installPath"), enabled.get(key) is not False
            if is_on and isinstance(root, str) and install.get("projectPath") in projects:
                yield _plugin(Path(root), key.partition("@")[0])


def _plugin(root: Path, default_name: str) -> Plugin:
    return Plugin(well_formed(str(_manifest(root).get("name") or default_name)), root)


def _inside(root: Path, name: object) -> Path | None:
    with suppress(OSError, ValueError):
        if isinstance(name, str) and (path := (root / name).resolve()).is_relative_to(
            root.resolve()
        ):
            return path
    return None


def _manifest(root: Path) -> dict[str, Any]:
    return _read(root / _MARK / "plugin.json")


def _table(path: Path, key: str) -> dict[str, Any]:
    return found if isinstance(found := _read(path).get(key), dict) else {}


def _objects(value: object) -> list[dict[str, Any]]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def _read(path: Path) -> dict[str, Any]:
    """Returns a JSON file's object. A broken file must not stop scripts that need no plug-in."""
    with suppress(WorkflowError, ValueError, RecursionError):
        if isinstance(found := json.loads(read_text(path, "file", limit=_MAX_FILE_LENGTH)), dict):
            return found
    return {}
