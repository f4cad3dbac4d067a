"""Decides what one command may read and write. Whatever is not named here is out of its reach.

Nothing that a command can write is trusted to widen the policy of the next one.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import translate
from pathlib import Path
from typing import Literal

from workflow_engine.core.settings import Settings
from workflow_engine.machine.config import FILE_NAME, settings_files
from workflow_engine.machine.folders import cache_folder, config_folder, data_folder
from workflow_engine.machine.sandbox.agent_folders import (
    AGENT_FOLDERS,
    CONFIGURATION_NAMES,
    is_configuration,
)
from workflow_engine.machine.sandbox.toolchains import (
    SYSTEM_FOLDERS,
    home_toolchains,
    toolchain_folders,
)
from workflow_engine.machine.secrets import CREDENTIAL_FILES

Access = Literal["write", "read", "none"]

# Git, the engine and coding agents run what these say, outside the sandbox.
_PROTECTED_NAMES = (".git", ".gitmodules", FILE_NAME, ".codex", ".mcp.json")
_SYSTEM_SECRETS = (
    *("/etc/wfe", "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh"),
    *("/etc/ssl/private", "/etc/krb5.keytab", "/etc/kubernetes", "/etc/redis", "/etc/valkey"),
)
_CREDENTIAL_NAME = re.compile(
    "|".join(map(translate, (*CREDENTIAL_FILES, "credentials", FILE_NAME)))
)
_TEMPLATES = (".example", ".sample", ".template")


@dataclass(frozen=True)
class Policy:
    cwd: Path
    network: bool
    paths: dict[Path, Access]
    """By real path. Each rule holds for all that is under it, until a deeper rule."""
    links: dict[Path, Path] = field(default_factory=dict)
    """Other names that readable folders go by, such as /bin for /usr/bin."""
    protected: tuple[Path, ...] = ()
    """What a command may neither change nor create in a folder workspace."""

    def rules(self) -> list[tuple[Path, Access]]:
        """Returns the rules that change the access, each after those for its parents."""
        ordered = sorted(self.paths.items(), key=lambda rule: rule[0].parts)
        return [(path, access) for path, access in ordered if access != self.access(path.parent)]

    def access(self, path: Path) -> Access:
        return next((self.paths[p] for p in (path, *path.parents) if p in self.paths), "none")


@dataclass(frozen=True)
class SandboxedCommand:
    """A command line that enforces a policy, and the file descriptors that it must inherit."""

    argv: list[str]
    fds: tuple[int, ...] = ()


def checkout_of(folder: Path, settings: Settings) -> Path | None:
    """Returns the root of the engine's checkout that holds `folder`, if one does."""
    mirrors = data_folder(settings) / "workspaces"
    parts = folder.relative_to(mirrors).parts if folder.is_relative_to(mirrors) else ()
    return mirrors.joinpath(*parts[:4]) if parts[1:4:2] == ("checkouts", "tree") else None


def policy_for(folder: Path, private: Iterable[Path], settings: Settings, network: bool) -> Policy:
    """Returns the policy for a command that runs in `folder`, and also owns those in `private`."""
    checkout = checkout_of(folder, settings)
    root = checkout or folder.resolve()
    named = [*toolchain_folders(root), *(path.expanduser() for path in settings.sandbox_read)]
    real = {
        path: path.resolve()
        for path in (*SYSTEM_FOLDERS, *named)
        if not path.is_relative_to(root) and os.access(path, os.R_OK)
    }
    repository = [] if checkout else _enclosing_repository(root)
    protected = () if checkout else tuple(_protected(root))
    own = set() if checkout else {root, *repository[:1]}
    hidden = _secrets(settings, root, own, [real[path] for path in named if path in real])
    hidden += _uncommitted_secrets(own)
    readable = [path for path in (*real.values(), *repository) if not path.is_relative_to(root)]
    # A link in the workspace makes its target read-only, but must never uncover it.
    readable += (
        path
        for path in _real(protected)
        if root in path.parents and (path in protected or {*hidden}.isdisjoint(path.parents))
    )
    paths: dict[Path, Access] = dict.fromkeys(readable, "read")
    paths |= dict.fromkeys(hidden, "none")
    paths |= dict.fromkeys([root, *private], "write")
    if checkout:  # Its .git borrows these.
        paths[checkout.parents[2] / "mirror" / "objects"] = "read"
    links = {name: path for name, path in real.items() if name != path}
    return Policy(folder if checkout else root, network, paths, links, protected)


def _protected(root: Path) -> Iterator[Path]:
    yield from (root / name for name in _PROTECTED_NAMES)
    for name in AGENT_FOLDERS:
        yield from _configuration(root / name)
    yield from (root / path / ".git" for path in _git_values(root / ".gitmodules", "path"))
    programs = [Path(entry) for entry in os.get_exec_path() if entry.startswith("/")]
    programs += (Path.home() / name for name in home_toolchains())
    hooks = [root / path for path in _git_values(root / ".git/config", "hooksPath")]
    for path in (Path(sys.prefix), *programs, *hooks):
        if root in Path(os.path.normpath(path)).parents:
            yield path


def _configuration(folder: Path) -> list[Path]:
    """Returns what to protect in an agent folder. The rest of it is scratch space."""
    if folder.is_symlink():
        return [folder]
    present = [path.name for path in folder.glob("*") if is_configuration(path.name)]
    return [folder / name for name in sorted({*CONFIGURATION_NAMES, *present})]


def _secrets(settings: Settings, root: Path, own: set[Path], toolchains: list[Path]) -> list[Path]:
    """Returns what to hide, should it lie inside a readable folder other than `own`."""
    found = [data_folder(settings), config_folder(), cache_folder(), *map(Path, _SYSTEM_SECRETS)]
    found += (path for path in settings_files() if path.parent not in own or path.name != FILE_NAME)
    beside = {path.parent for path in settings_files()} - own
    for folder in {*toolchains, *beside}:
        # Here, these are mostly the certificates that TLS needs.
        found += (path for path in _credential_files(folder) if path.suffix != ".pem")
    home = Path.home().resolve()
    if home.is_relative_to(root):
        found += {*home.glob(".*")} - {home / name for name in home_toolchains()}
    elif home.parts[1:2] not in ((), ("usr",), ("bin",)):  # as it is for some system accounts
        found.append(home)  # It may be under /opt.
    return _real(found)


def _uncommitted_secrets(folders: Iterable[Path]) -> list[Path]:
    """What is committed can be read from git, which would also take its absence for an edit."""
    found: list[Path] = []
    for folder in folders:
        files = _credential_files(folder)
        found += {*files} - _committed(folder, files)
    return found


def _credential_files(folder: Path) -> list[Path]:
    try:
        names = [entry.name for entry in os.scandir(folder) if entry.is_file(follow_symlinks=False)]
    except OSError:
        return []
    secret = (name for name in names if _CREDENTIAL_NAME.match(name))
    return [folder / name for name in secret if not name.endswith(_TEMPLATES)]


def _committed(root: Path, files: list[Path]) -> set[Path]:
    if not files:
        return set()
    argv = ["git", "-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "-z", "--"]
    with suppress(OSError, subprocess.SubprocessError):
        listed = subprocess.run(
            [*argv, *(file.name for file in files)],
            cwd=root,
            env={"PATH": os.environ.get("PATH", os.defpath)},
            capture_output=True,
            timeout=10,
        )
        return {root / os.fsdecode(name) for name in listed.stdout.split(b"\0")}
    return set()


def _enclosing_repository(root: Path) -> list[Path]:
    """Returns what git needs to read outside the workspace, in a subfolder or a linked worktree."""
    top = next((path for path in (root, *root.parents) if os.path.lexists(path / ".git")), None)
    if top is None or Path.home().resolve().is_relative_to(top):
        return []
    with suppress(OSError, ValueError):
        linked = (top / _first_line(top / ".git").removeprefix("gitdir: ")).resolve()
        # Only the main repository can vouch for the link, since a command may have written it.
        back = (linked / _first_line(linked / "gitdir")).resolve()
        if back.parent == top and linked.parent.name == "worktrees" and top not in linked.parents:
            return [top, linked.parents[1]]
    return [top]


def _git_values(file: Path, key: str) -> list[str]:
    with suppress(OSError):
        text = file.read_text(errors="replace") if file.is_file() else ""
        values = re.findall(rf'(?im)^\s*{key}\s*=\s*"?([^"\n\0]+?)"?\s*$', text)
        return [value for value in values if ".." not in value and not value.startswith("/")]
    return []


def _first_line(file: Path) -> str:
    if not file.is_file():  # Reading a named pipe would never end.
        raise FileNotFoundError(file)
    return file.read_text().partition("\n")[0]


def _real(paths: Iterable[Path]) -> list[Path]:
    """Returns the real paths of those that exist."""
    return [path.resolve() for path in paths if os.access(path, os.F_OK)]
