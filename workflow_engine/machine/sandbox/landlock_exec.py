"""Confines its own process, and then becomes a command.

    landlock_exec.py RULESET_FD SECCOMP_PROGRAM_IN_HEX FOLDER PROGRAM [ARGUMENT ...]

Every command waits for this to start, so it imports as little as it can.
"""

import ctypes
import os
import sys

_PR_SET_SECCOMP = 22
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_MODE_FILTER = 2
_LANDLOCK_RESTRICT_SELF = 446
_CAPABILITY_VERSION = 0x20080522
_IGNORED_BY_PYTHON = (13, 25)  # SIGPIPE and SIGXFSZ
_CANNOT_RUN = 126


class _SeccompProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def _confine(ruleset: int, seccomp: bytes) -> None:
    libc, word = ctypes.CDLL(None, use_errno=True), ctypes.c_ulong
    _check(libc.prctl(_PR_SET_NO_NEW_PRIVS, word(1), word(0), word(0), word(0)))
    # With root's capabilities, a command could read other processes in spite of Landlock.
    header, none = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    _check(libc.capset(header, none))
    _check(libc.syscall(word(_LANDLOCK_RESTRICT_SELF), word(ruleset), word(0)))
    os.close(ruleset)
    program = _SeccompProgram(len(seccomp) // 8, seccomp)
    _check(libc.prctl(_PR_SET_SECCOMP, word(_SECCOMP_MODE_FILTER), ctypes.byref(program)))
    for number in _IGNORED_BY_PYTHON:
        libc.signal(number, None)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _main(ruleset: str, seccomp: str, folder: str, *argv: str) -> None:
    try:
        _confine(int(ruleset), bytes.fromhex(seccomp))
        os.chdir(folder)
        os.execv(argv[0], argv)
    except OSError as error:
        print(f"cannot run under Landlock: {error}", file=sys.stderr)
        sys.exit(_CANNOT_RUN)


if __name__ == "__main__":
    _main(*sys.argv[1:])
