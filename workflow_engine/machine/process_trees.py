"""Finds and kills everything that a command started.

A tree is the command's session, every process that inherited its mark (a variable in the
environment), and all their descendants. Only an orphan that has shed both gets away.

Run as a program, this file is the watchdog. It reads `+MARK SESSION` and `-MARK` lines, and kills
the trees that are left when its input ends, which is when its parent dies. It imports nothing
from the package, so that it stays small.
"""

import os
import signal
import sys
from collections import defaultdict
from collections.abc import Container, Mapping
from contextlib import suppress

import psutil

Trees = Mapping[str, int | None]
"""The session of each mark, or None while its command is being started."""

# On macOS, psutil's C code raises SystemError or RuntimeError for a process that it cannot read.
_OUT_OF_REACH = (psutil.Error, OSError, SystemError, RuntimeError)
_MAX_LISTING_TRIES = 3


def kill_trees(
    trees: Trees, other_sessions: Container[int | None] = (), older_pids: Container[int] = ()
) -> None:
    """Kills these trees. `other_sessions` and `older_pids` are known to be outside them.

    Those are skipped, since reading a process's environment is most of the work.
    """
    # Stop them all before killing any: a stopped process can neither fork nor orphan its children.
    stopped: set[int] = set()
    while (pids := list_pids()) and (
        found := _members(pids, trees, other_sessions, older_pids) - stopped
    ):
        _send(found, signal.SIGSTOP)
        stopped |= found
    _send(stopped, signal.SIGKILL)
    if not pids:  # Each command's own process group can be reached without a list.
        _send({-session for session in trees.values() if session}, signal.SIGKILL)


def list_pids() -> list[int]:
    """Returns the id of every process, or an empty list if they cannot be listed."""
    for _ in range(_MAX_LISTING_TRIES):
        with suppress(*_OUT_OF_REACH):
            return psutil.pids()
    return []


def _members(
    pids: list[int], trees: Trees, other_sessions: Container[int | None], older_pids: Container[int]
) -> set[int]:
    sessions = set(trees.values())
    members: list[int] = []
    strangers: list[int] = []
    for pid in pids:
        with suppress(*_OUT_OF_REACH):
            session = os.getsid(pid)
            if session in sessions:
                members.append(pid)
            elif session and session not in other_sessions and pid not in older_pids:
                (members if _is_marked(pid, trees) else strangers).append(pid)
    return _with_descendants(members, strangers) if members else set()


def _is_marked(pid: int, trees: Trees) -> bool:
    with suppress(*_OUT_OF_REACH):
        return not trees.keys().isdisjoint(psutil.Process(pid).environ())
    return False


def _with_descendants(members: list[int], strangers: list[int]) -> set[int]:
    children = defaultdict(list)
    for pid in strangers:
        with suppress(*_OUT_OF_REACH):
            children[psutil.Process(pid).ppid()].append(pid)
    found = set()
    while members:
        found.add(pid := members.pop())
        members += children.pop(pid, [])
    return found


def _send(pids: set[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(*_OUT_OF_REACH):
            os.kill(pid, number)


def _watch() -> None:
    trees: dict[str, int | None] = {}
    for line in sys.stdin:
        mark, *session = line[1:].split()
        if line.startswith("+"):
            trees[mark] = int(session[0]) if session else None
        else:
            trees.pop(mark, None)
    if trees:
        kill_trees(trees)


if __name__ == "__main__":
    _watch()
