"""Runs the embedded Redis for as long as anyone holds a share of users.lock.

It is a program of its own, `keeper.py LOCK_FD REDIS_COMMAND...`, so that it outlives whichever
user started it, and it imports nothing but the standard library.
"""

import fcntl
import os
import subprocess
import sys
import threading
from contextlib import suppress

FAILED = "The keeper will try again."
"""The line that follows Redis's own output in the log whenever Redis fails."""

_RETRY_SECONDS = 1


def main(keeper_lock: int, command: list[str]) -> None:
    users_lock = os.open("users.lock", os.O_RDONLY)
    is_unused = threading.Event()
    starting = threading.Lock()
    # Redis holds the keeper's lock too, so that no second one can ever open the same files.
    server = subprocess.Popen(command, pass_fds=[keeper_lock])

    def stop_when_unused() -> None:
        fcntl.flock(users_lock, fcntl.LOCK_EX)
        with starting:
            is_unused.set()
            server.terminate()

    threading.Thread(target=stop_when_unused, daemon=True).start()
    while True:
        if server.wait() > 0:  # as when its disk is full; its users hold their results meanwhile
            with suppress(OSError):
                os.write(sys.stdout.fileno(), f"{FAILED}\n".encode())
            is_unused.wait(_RETRY_SECONDS)
        with starting:
            if is_unused.is_set():
                return
            server = subprocess.Popen(command, pass_fds=[keeper_lock])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
