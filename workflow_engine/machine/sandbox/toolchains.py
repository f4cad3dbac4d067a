"""Finds the folders that compilers and interpreters need, wherever they are installed."""

import os
from collections.abc import Iterator
from pathlib import Path

SYSTEM_FOLDERS = tuple(
    Path(name)
    for name in (
        *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys"),
        *("/etc/resolv.conf", "/nix", "/gnu", "/snap", "/run/current-system"),
        *("/System/Library", "/Library", "/Applications", "/var/db/timezone", "/var/select"),
    )
)
_UNDER_HOME = (
    *(".pyenv", ".nvm", ".rustup", ".cargo", ".rbenv", ".rvm", ".asdf", ".volta", ".sdkman"),
    *(".bun", ".deno", ".ghcup", ".opam", ".nix-profile", ".tool-versions", ".m2/repository"),
    *("go/pkg/mod", ".local/bin", ".local/lib", ".local/pipx", ".local/share/pipx"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/mise"),
    *(".local/share/fnm", ".local/share/pnpm"),
)
_VARIABLES = (
    *("PYENV_ROOT", "NVM_DIR", "RUSTUP_HOME", "CARGO_HOME", "JAVA_HOME", "GOROOT", "GOMODCACHE"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "DOTNET_ROOT", "ANDROID_HOME", "SSL_CERT_FILE"),
    *("SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)


def home_toolchains() -> list[str]:
    """Returns the toolchains in the user's home folder, relative to it."""
    home = Path.home()
    return [name for name in _UNDER_HOME if os.access(home / name, os.F_OK)]


def toolchain_folders(workspace: Path) -> list[Path]:
    """Returns them, but for any that holds the whole home folder or that a command can redirect."""
    home = Path.home()
    named = [*os.get_exec_path(), *(os.environ.get(name, "") for name in _VARIABLES)]
    given = [Path(os.path.normpath(name)) for name in named if name.startswith("/")]
    given = [path for path in given if not path.is_relative_to(workspace)]
    found = [home / name for name in home_toolchains()]
    found += (folder for path in given for folder in _with_prefix(path))
    shared = {*home.resolve().parents, home.resolve(), (home / ".local").resolve()}
    return [
        path
        for path in dict.fromkeys(found)
        if path.resolve() not in shared and not _is_system(path.resolve(), path)
    ]


def _with_prefix(folder: Path) -> Iterator[Path]:
    """Yields a folder of programs, the installation around it, and a venv's own Python."""
    yield folder
    has_libraries = any(os.access(folder.parent / name, os.F_OK) for name in ("lib", "libexec"))
    if folder.name == "shims" or (folder.name in ("bin", "sbin") and has_libraries):
        yield folder.parent
    if os.access(folder.parent / "pyvenv.cfg", os.F_OK):
        python = (folder / "python").resolve()
        if python.parent.name == "bin" and python.name.startswith(("python", "pypy")):
            yield python.parents[1]


def _is_system(*names: Path) -> bool:
    return all(name.parts[1:2] in (("usr",), ("bin",), ("sbin",)) for name in names)
