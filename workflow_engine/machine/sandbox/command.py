"""Runs one command in the sandbox, with private folders that are made and removed around it."""

import asyncio
import hashlib
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from workflow_engine.core.settings import Settings
from workflow_engine.machine.folders import data_folder
from workflow_engine.machine.processes import Finished, run_process
from workflow_engine.machine.sandbox.adapters import find_adapter
from workflow_engine.machine.sandbox.agent_folders import AGENT_FOLDERS
from workflow_engine.machine.sandbox.denials import explain_denial
from workflow_engine.machine.sandbox.policy import Policy, SandboxedCommand, checkout_of, policy_for
from workflow_engine.machine.sandbox.toolchains import home_toolchains
from workflow_engine.machine.secrets import command_environment

_MAX_CACHE_IDLE_SECONDS = 7 * 24 * 3600
# These name places that a command cannot reach, and programs fall back on HOME without them.
_UNSET = (
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "OLDPWD"),
    *("GIT_CONFIG_GLOBAL", "DBUS_SESSION_BUS_ADDRESS", "PIP_CACHE_DIR", "UV_CACHE_DIR", "GOCACHE"),
)


@dataclass(frozen=True)
class _Prepared:
    launch: SandboxedCommand
    policy: Policy
    env: dict[str, str]
    notes: list[str]
    """Lines for the end of stderr, which the cleanup may add to."""


async def run_sandboxed(
    argv: Sequence[str],
    folder: Path | None,
    settings: Settings,
    *,
    network: bool,
    max_output_bytes: int,
) -> Finished:
    """Runs a program in `folder`, or in an empty one. Raises `WorkflowError` with no sandbox."""
    cleanup = ExitStack()
    preparing = asyncio.create_task(
        asyncio.to_thread(_prepare, argv, folder, settings, network, cleanup)
    )
    try:
        command = await asyncio.shield(preparing)
        finished = await run_process(
            command.launch.argv,
            cwd=Path("/"),  # Nothing may be loaded from the workspace before the sandbox is up.
            env=command.env,
            max_output_bytes=max_output_bytes,
            pass_fds=command.launch.fds,
        )
    finally:
        await asyncio.shield(_clean_up(preparing, cleanup))
    if denial := explain_denial(finished, command.policy):
        command.notes.append(denial)
    notes = os.fsencode("".join(f"wfe: {note}\n" for note in command.notes))
    gap = b"\n" if notes and finished.stderr[-1:] not in (b"", b"\n") else b""
    return replace(finished, stderr=finished.stderr + gap + notes)


async def _clean_up(preparing: asyncio.Task[_Prepared], cleanup: ExitStack) -> None:
    await asyncio.gather(preparing, return_exceptions=True)  # A cancel does not stop its thread.
    await asyncio.to_thread(cleanup.close)


def _prepare(
    argv: Sequence[str], folder: Path | None, settings: Settings, network: bool, cleanup: ExitStack
) -> _Prepared:
    adapter = find_adapter(settings.sandbox)
    scratch = Path(tempfile.mkdtemp(prefix="wfe-")).resolve()
    cleanup.callback(_remove, scratch)
    for name in ("tmp", "home", "work"):
        (scratch / name).mkdir()
    _link_toolchains(scratch / "home")
    private = [scratch]
    if folder is None:
        folder, cache = scratch / "work", scratch / "cache"
    elif checkout := checkout_of(folder, settings):
        cache = checkout / ".git" / "cache"  # Emptied for each call, since runs share checkouts.
    else:
        private.append(cache := _folder_cache(folder, settings))
    policy = policy_for(folder, private, settings, network)
    notes: list[str] = []
    if not folder.is_relative_to(scratch):
        cleanup.callback(_set_aside_planted, _identities(policy), notes)
    env = _environment(settings, scratch, cache, network) | {"PWD": str(policy.cwd)}
    return _Prepared(cleanup.enter_context(adapter.wrap(argv, policy)), policy, env, notes)


def _environment(settings: Settings, scratch: Path, cache: Path, network: bool) -> dict[str, str]:
    env = {name: text for name, text in command_environment(settings).items() if name not in _UNSET}
    env |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(scratch / "tmp"))
    env |= {"HOME": str(scratch / "home"), "XDG_CACHE_HOME": str(cache)}
    env["npm_config_cache"] = str(cache / "npm")
    # The user's own downloads serve a command that cannot fetch any, but they are read-only.
    for name, folder in (("CARGO_HOME", cache / "cargo"), ("GOMODCACHE", cache / "go-modules")):
        if network or os.access(folder, os.F_OK):
            env[name] = str(folder)
    return env


def _link_toolchains(home: Path) -> None:
    """Version managers look for their files under HOME."""
    for name in home_toolchains():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(Path.home() / name)


def _folder_cache(folder: Path, settings: Settings) -> Path:
    """Returns the cache of a folder workspace. Making a new one removes those long unused."""
    caches = data_folder(settings) / "command-caches"
    cache = caches / hashlib.sha256(bytes(folder.resolve())).hexdigest()[:16]
    if not cache.exists():
        for other in caches.glob("*"):
            with suppress(FileNotFoundError):
                if time.time() - other.stat().st_mtime > _MAX_CACHE_IDLE_SECONDS:
                    _remove(other)
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.utime(cache)
    return cache


def _identities(policy: Policy) -> dict[Path, str | None]:
    # A command may make an agent folder, but not a link by that name to settings of its own.
    folders = [policy.cwd / name for name in AGENT_FOLDERS if policy.protected]
    return dict.fromkeys(folders, "") | {path: _identity(path) for path in policy.protected}


def _identity(path: Path) -> str | None:
    """Returns None if nothing is there, a link's target, or else an empty string."""
    try:
        return str(path.readlink())
    except OSError:
        return "" if os.path.lexists(path) else None


def _set_aside_planted(before: dict[Path, str | None], notes: list[str]) -> None:
    """Only what exists can be made read-only, so what has appeared since is renamed."""
    for path, identity in before.items():
        # Through a link, the path could name a file outside the workspace.
        if _identity(path) not in (identity, None) and path.parent == path.parent.resolve():
            renamed = path.with_name(f"{path.name}.blocked-{secrets.token_hex(3)}")
            with suppress(FileNotFoundError):
                path.rename(renamed)
                notes.append(
                    f"{path.name} was renamed to {renamed.name}, since programs outside the "
                    "sandbox would obey it; creating it needs --allow host"
                )


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # A build has made some of it read-only.
        subprocess.run(["/bin/chmod", "-R", "u+rwX", folder], capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)
