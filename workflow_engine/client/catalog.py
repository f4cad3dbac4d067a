"""Finds saved workflows and agent types: up the path, at home, in plug-ins and built in."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from workflow_engine.client.agent_files import BUILT_IN_TYPES, AgentFile
from workflow_engine.client.plugins import Plugin, installed_plugins, plugins_in
from workflow_engine.core.agent_types import AgentType
from workflow_engine.core.errors import WorkflowError, invalid_argument
from workflow_engine.core.limits import Limits
from workflow_engine.core.runs import Meta, Script, read_meta
from workflow_engine.core.values import well_formed
from workflow_engine.machine.files import read_text
from workflow_engine.script.source import read_header

_FOLDERS = (".wfe", ".claude")
_SUFFIXES = (".js", ".mjs")
_FILE_NAME = re.compile(r"[\w./~-]{1,1000}\.m?js")
_BUNDLED = Path(__file__).parents[1] / "workflows"


class Catalog:
    """Looks up workflows and agent types when asked. The nearest definition of a name wins."""

    def __init__(self, limits: Limits, script: Path | None = None) -> None:
        self._limits = limits
        self._script = script

    def read(self, path: Path) -> Script:
        text = read_text(path, "script", limit=self._limits.max_script_bytes + 1)
        return Script(text=text, file=name_of(path))

    def find(self, name: str) -> tuple[str, Path]:
        """Returns the text and the path of a file, or else of a saved workflow."""
        is_file = os.path.exists(name) and not os.path.isdir(name)  # noqa: PTH110, PTH112 (any text)
        path = Path(name) if is_file else self.workflows.get(name)
        if path is None:
            raise invalid_argument(
                f"there is no file or saved workflow {name!r}; `wfe workflows` lists those"
            )
        return self.read(path).text, path

    @cached_property
    def workflows(self) -> dict[str, Path]:
        """Returns the saved workflows, by the name in each header and by each file's name."""
        found: dict[str, Path] = {}
        for prefix, path in self._workflow_files():
            meta = self.meta_of(path)
            for name in filter(None, [meta.name if meta else None, well_formed(path.stem)]):
                found.setdefault(prefix + name, path)
        return found

    def meta_of(self, path: Path) -> Meta | None:
        """Returns a file's meta, or None if it has no valid header."""
        with suppress(WorkflowError):
            return read_meta(read_header(self.read(path).text))[0]
        return None

    def script_at(self, script_path: str) -> Path | None:
        """Resolves a `scriptPath`. Only JavaScript inside the project or a plug-in is reached."""
        with suppress(OSError, ValueError):
            roots = [*self._projects, *(plugin.root.resolve() for plugin in self._plugins)]
            for start in [*self._projects, *self._starts]:
                path = (start / script_path).resolve()
                is_inside = any(map(path.is_relative_to, roots))
                if is_inside and path.suffix in _SUFFIXES and path.is_file():
                    return path
        return None

    def agent_type(self, name: str) -> AgentType | None:
        file = self._agent_files.get(name)
        return file.read() if file else BUILT_IN_TYPES.get(name)

    def agent_type_names(self) -> list[str]:
        return sorted({*self._agent_files, *BUILT_IN_TYPES})

    @cached_property
    def _agent_files(self) -> dict[str, AgentFile]:
        found: dict[str, AgentFile] = {}
        for folder in self._folders("agents"):
            for file in map(AgentFile, sorted(folder.rglob("*.md"))):
                found.setdefault(file.name(), file)
        for plugin in self._plugins:
            for place in plugin.places("agents"):
                for file in map(AgentFile, _files_at(place, "**/*.md")):
                    folders = file.path.relative_to(place).parts[:-1]
                    name = ":".join([plugin.name, *folders, file.name()])
                    found.setdefault(well_formed(name), file)
        return found

    def _workflow_files(self) -> Iterator[tuple[str, Path]]:
        """Yields each file, after the prefix that its plug-in gives its names."""
        places = [("", folder) for folder in [*self._folders("workflows"), _BUNDLED]]
        for plugin in self._plugins:
            places += [(f"{plugin.name}:", place) for place in plugin.places("workflows")]
        for prefix, place in places:
            yield from (
                (prefix, path) for path in _files_at(place, "*") if path.suffix in _SUFFIXES
            )

    def _folders(self, kind: str) -> list[Path]:
        return [root / name / kind for root in [*self._path, Path.home()] for name in _FOLDERS]

    @cached_property
    def _plugins(self) -> list[Plugin]:
        nearby = [plugin for folder in self._path for plugin in plugins_in(folder)]
        return [*nearby, *installed_plugins(self._path)]

    @cached_property
    def _path(self) -> list[Path]:
        """Returns the folders around the script and then around this one, from near to far."""
        found: list[Path] = []
        for start in self._starts:
            project = _project_around(start)
            for folder in takewhile(Path.home().__ne__, [start, *start.parents]):
                if folder.is_relative_to(project) or _is_private(folder):
                    found.append(folder)
        return list(dict.fromkeys(found))

    @cached_property
    def _starts(self) -> list[Path]:
        return [*([self._script.resolve().parent] if self._script else []), Path.cwd()]

    @cached_property
    def _projects(self) -> list[Path]:
        """Returns the script's own project, and then the current one."""
        return list(dict.fromkeys(map(_project_around, self._starts)))


def read_script(
    script: str | Path | None, workflow: str | None, limits: Limits
) -> tuple[str, Path | None]:
    """Returns the text and any file of a script given as text, a path or a workflow's name."""
    if (script is None) == (workflow is None):
        raise invalid_argument("give either a script, as text or a Path, or a `workflow` by name")
    if isinstance(script, str) and _FILE_NAME.fullmatch(script):
        raise invalid_argument(f"a string is the script's text; for a file, pass Path({script!r})")
    catalog = Catalog(limits)
    if script is None and (script := catalog.workflows.get(str(workflow))) is None:
        raise invalid_argument(
            f"there is no saved workflow {workflow!r}; `wfe workflows` lists those"
        )
    return (catalog.read(script).text, script) if isinstance(script, Path) else (script, None)


def name_of(path: Path) -> str:
    """Returns the name that errors use for a script."""
    around = next(
        (folder for folder in (_BUNDLED, Path.cwd()) if path.is_relative_to(folder)), None
    )
    return well_formed(str(path.relative_to(around) if around else path))


def _files_at(place: Path, pattern: str) -> list[Path]:
    return [place] if os.path.isfile(place) else sorted(place.glob(pattern))  # noqa: PTH113


def _is_private(folder: Path) -> bool:
    """Returns whether a folder is free of other users' files, as /tmp is not."""
    with suppress(OSError):
        status = folder.stat()
        return status.st_uid in (0, os.geteuid()) and not status.st_mode & stat.S_IWOTH
    return False


def _project_around(start: Path) -> Path:
    for folder in [start, *start.parents]:
        if folder == Path.home():
            break
        if any((folder / mark).exists() for mark in (*_FOLDERS, ".git")):
            return folder
    return start
