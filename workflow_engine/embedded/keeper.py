"""Runs the embedded Redis for as long as anyone holds a share of users.lock.

It is a program of its own, `keeper.py LOCK_FD REDIS_COMMAND...`, so that it outlives whichever
user started it, and it imports nothing but the standard library.
"""

import fcntl
import os
import subprocess
import sys
import threading
import time

_REFUSAL_SECONDS = 0.5  # A Redis that fails this soon never will run, and its starter says why.
_RETRY_SECONDS = 1


def main(keeper_lock: int, command: list[str]) -> int:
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
    began = time.monotonic()
    while (exit_code := server.wait()) <= 0 or time.monotonic() - began > _REFUSAL_SECONDS:
        # Redis exits when its disk is full. Its users hold their results until there is room.
        is_unused.wait(_RETRY_SECONDS if exit_code > 0 else 0)
        with starting:
            if is_unused.is_set():
                break
            server = subprocess.Popen(command, pass_fds=[keeper_lock])
    return server.returncode


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
