"""Enforces a policy with Landlock, and with a seccomp filter for the sockets that it leaves open.

Both are built here, and applied by landlock_exec.py in the command's own process.
"""

import errno
import os
import platform
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import landlockpy
import seccompy
from landlockpy import AccessFS, AccessNet, Ruleset, Scope

from workflow_engine.machine.sandbox import landlock_exec
from workflow_engine.machine.sandbox.policy import Policy, SandboxedCommand

_MIN_ABI = 3  # Before this, a command could truncate any file.
_UNIX_SOCKET_ABI = 9
_X32_BIT = 0x40000000

_READ = AccessFS.EXECUTE | AccessFS.READ_FILE | AccessFS.READ_DIR
_WRITE = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK | AccessFS.IOCTL_DEV)
_EDIT = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_FOR_FILES = _EDIT | AccessFS.EXECUTE
_ALWAYS = {
    **{Path("/dev", name): _EDIT for name in ("null", "zero", "full", "random", "urandom", "tty")},
    # Landlock itself keeps a command from the memory, environment and files of other processes.
    Path("/proc"): AccessFS.READ_FILE | AccessFS.READ_DIR,
    # POSIX semaphores live here, and Python's multiprocessing needs them.
    Path("/dev/shm"): _EDIT | AccessFS.MAKE_REG | AccessFS.REMOVE_FILE,
}


class Landlock:
    name = "landlock"

    def __init__(self) -> None:
        try:
            self._abi = landlockpy.abi_version()
            socket_filter(False, self._abi)
        except (landlockpy.LandlockError, seccompy.SeccompError) as error:
            raise OSError(f"this kernel or container does not offer it: {error}") from None
        if self._abi < _MIN_ABI:
            raise OSError(f"this kernel has version {self._abi} of it, and {_MIN_ABI} is needed")

    @contextmanager
    def wrap(self, argv: Sequence[str], policy: Policy) -> Iterator[SandboxedCommand]:
        scopes = Scope.ABSTRACT_UNIX_SOCKET | Scope.SIGNAL
        with Ruleset(handled_net=AccessNet.NONE, scoped=scopes) as ruleset:
            for path, access in (*_ALWAYS.items(), *_grants(policy)):
                with suppress(FileNotFoundError, PermissionError):
                    ruleset.allow_path(path, access if path.is_dir() else access & _FOR_FILES)
            program = socket_filter(policy.network, self._abi).hex()
            launcher = [sys.executable, "-I", "-S", landlock_exec.__file__]
            fd = ruleset.fileno()
            yield SandboxedCommand([*launcher, str(fd), program, str(policy.cwd), *argv], (fd,))


def _grants(policy: Policy) -> Iterator[tuple[Path, AccessFS]]:
    """Landlock only allows, so nothing can be taken away inside a writable folder."""
    rules = policy.rules()
    hidden = {path for path, access in rules if access == "none"}
    around_hidden = {parent for path in hidden for parent in path.parents}
    for path, access in rules:
        if access == "write":
            yield path, _WRITE
        elif access == "read":
            yield from _readable(path, hidden, around_hidden)


def _readable(path: Path, hidden: set[Path], around: set[Path]) -> Iterator[tuple[Path, AccessFS]]:
    """Allows a folder that holds something hidden by allowing each of its other entries."""
    if path in around:
        yield path, AccessFS.READ_DIR
        with suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                if not entry.is_symlink():  # A rule on a link would open whatever it leads to.
                    yield from _readable(path / entry.name, hidden, around)
    elif path not in hidden:
        yield path, _READ


@cache
def socket_filter(network: bool, abi: int) -> bytes:
    """Returns a seccomp program that allows only the sockets which cannot lead out."""
    rules = seccompy.Filter(default=seccompy.Action.ALLOW)
    rules.allow("socket", args={0: socket.AF_NETLINK, 2: socket.NETLINK_ROUTE})
    for family in (socket.AF_INET, socket.AF_INET6):
        if network:
            rules.allow("socket", args={0: family})
        else:
            rules.errno("socket", errno.ENETUNREACH, args={0: family})
    if abi >= _UNIX_SOCKET_ABI:
        rules.allow("socket", args={0: socket.AF_UNIX})
    else:  # A pair of datagram sockets could still send to any path.
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            rules.allow("socketpair", args=[seccompy.ArgCmp(1, seccompy.CmpOp.MASKED_EQ, kind, 15)])
        rules.errno("socketpair", errno.EACCES)
    rules.errno("socket", errno.EACCES)
    # io_uring opens sockets without these calls, and the kernel's keyrings hold credentials.
    absent = ("io_uring_setup", "keyctl", "add_key", "request_key")
    for name in absent:
        rules.errno(name, errno.ENOSYS)
    if platform.machine() == "x86_64":  # where each call has a second number
        for name in ("socket", "socketpair", *absent):
            rules.errno(_X32_BIT | seccompy.syscall_nr(name), errno.ENOSYS)
    return rules.program
