"""Enforces a policy with bubblewrap: new namespaces that hold only what the policy names."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from workflow_engine.machine.sandbox.policy import Policy, SandboxedCommand

_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
_BASE_MOUNTS = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp")


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, program: Path) -> None:
        self._program = program

    @contextmanager
    def wrap(self, argv: Sequence[str], policy: Policy) -> Iterator[SandboxedCommand]:
        words: list[str | Path] = [self._program, *_ISOLATION, *_BASE_MOUNTS]
        words += ["--share-net"] if policy.network else []
        sealed, fds = [Path("/")], []
        with ExitStack() as opened:
            for path, access in _mounts(policy):
                if access != "none":
                    words += ["--bind" if access == "write" else "--ro-bind-try", path, path]
                elif path.is_dir():
                    words += ["--tmpfs", path]
                    sealed.append(path)
                else:  # An empty file, which programs take better than one that they cannot open.
                    fds.append(os.open(os.devnull, os.O_RDONLY))
                    opened.callback(os.close, fds[-1])
                    words += ["--ro-bind-data", str(fds[-1]), path]
            for name, target in _missing_links(policy):
                words += ["--symlink", target, name]
            for path in sealed:  # Last, since deeper mounts need their folders made first.
                words += ["--remount-ro", path]
            yield SandboxedCommand(
                [*map(str, words), "--chdir", str(policy.cwd), "--", *argv], tuple(fds)
            )


def _mounts(policy: Policy) -> list[tuple[Path, str]]:
    """Also mounts the writable parents of what is protected, since a mount cannot be renamed."""
    mounts = dict(policy.rules())
    for path in [path for path, access in mounts.items() if access != "write"]:
        mounts |= {parent: "write" for parent in path.parents if policy.access(parent) == "write"}
    return sorted(mounts.items(), key=lambda mount: mount[0].parts)


def _missing_links(policy: Policy) -> Iterator[tuple[Path, Path]]:
    """Yields the links that no mounted folder, and no other link, brings with it."""
    for name, target in policy.links.items():
        if policy.access(name) == "none" and policy.links.keys().isdisjoint(name.parents):
            yield name, target
