"""Finds a program that the engine needs, or installs it from conda-forge."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

lazy import rattler

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.machine.folders import cache_folder, cached


async def find_or_install(
    names: Sequence[str], conda_spec: str, say: Callable[[str], None]
) -> Path:
    """Returns the first of `names` on PATH, or else installs the package `conda_spec`, once."""
    if program := _find(names):
        return program

    async def install(prefix: Path) -> None:
        say(f"Installing {names[0]} from conda-forge into {prefix.parent} (once)")
        await _install(conda_spec, prefix)

    try:
        prefix = await cached("programs", conda_spec, install)
    except Exception as error:  # rattler's errors have no narrower class in common.
        raise _unavailable(names, conda_spec, " ".join(str(error).split())) from error
    if program := _find(names, prefix / "bin"):
        return program
    raise _unavailable(names, conda_spec, f"{prefix} holds no such program")


def _find(names: Sequence[str], folder: Path | None = None) -> Path | None:
    found = (shutil.which(name, path=folder) for name in names)
    return next((Path(path).absolute() for path in found if path), None)


async def _install(conda_spec: str, prefix: Path) -> None:
    downloads = cache_folder() / "conda"
    records = await rattler.solve(
        ["conda-forge"],
        [conda_spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
        channel_relations="disabled",
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


def _unavailable(names: Sequence[str], conda_spec: str, cause: str) -> WorkflowError:
    return WorkflowError(
        ErrorCode.SETTINGS_INVALID,
        f"{names[0]} is not on PATH, and installing {conda_spec} from conda-forge failed: {cause}. "
        f"Install {' or '.join(names)} with your package manager, or try again when online.",
    )
