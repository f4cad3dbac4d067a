"""The fork server: loads the engine once, then forks a process for each run. See wire.py."""

import array  # noqa: F401 (socket imports it late in newer Pythons, when no file can be read)
import ctypes
import gc
import os
import signal
import socket
import sys
from contextlib import suppress
from typing import NoReturn

from workflow_engine.core.schemas import schema_fault
from workflow_engine.script.child.confinement import confine_script, confine_server
from workflow_engine.script.child.interpreter import Interpreter
from workflow_engine.script.wire import END_OF_STEP, FORK, NUMBER

# os.fork() also resets locks, threads and random seeds, at twice the cost. With one thread
# and no use for Python's randomness, this process has nothing to reset.
_bare_fork = ctypes.PyDLL(None, use_errno=True).fork


def main(*, has_locales: bool) -> None:
    """Serves the socket on standard input. Must lead a process group of its own."""
    worker = socket.socket(fileno=0)
    interpreter = Interpreter(has_locales=has_locales)
    # The first schema builds the meta-schema's validator, which every process can then share.
    schema_fault({"type": "object"})
    confine_server()
    # A collection would write to every object, and so copy every shared page.
    gc.freeze()
    with suppress(ConnectionError):
        _serve(worker, interpreter)
    os.killpg(os.getpid(), signal.SIGKILL)


def _serve(worker: socket.socket, interpreter: Interpreter) -> None:
    while True:
        request, attached, _, _ = socket.recv_fds(worker, NUMBER.size, 1)
        if not request:
            return
        (number,) = NUMBER.unpack(request)
        answer = _fork(attached[0], interpreter) if number == FORK else _reap(number)
        worker.sendall(NUMBER.pack(answer))


def _fork(channel: int, interpreter: Interpreter) -> int:
    pid: int = _bare_fork()
    if pid == 0:
        _be_script_process(channel, interpreter)
    os.close(channel)
    return pid if pid > 0 else -ctypes.get_errno()


def _reap(pid: int) -> int:
    """Kills and reaps a process. Only this reaps, so no pid that the worker holds is reused."""
    os.kill(pid, signal.SIGKILL)
    return os.waitpid(pid, 0)[1]


def _be_script_process(channel: int, interpreter: Interpreter) -> NoReturn:
    try:
        os.dup2(channel, 0)  # which also closes the socket to the worker
        confine_script()
        interpreter.warm_up()
        _take_steps(channel, interpreter)
    except ConnectionError:
        pass
    except Exception as error:
        print(f"a script process failed: {error!r}", file=sys.stderr)
    finally:
        os._exit(1)


def _take_steps(channel: int, interpreter: Interpreter) -> None:
    inputs = sys.stdin.buffer
    for count in map(int, inputs):
        for index in range(count):
            line = inputs.readline()
            if not line.endswith(b"\n"):
                return
            # Outputs leave after each input, so that a later input's spin cannot lose them.
            outputs = interpreter.give(line, index)
            _write(channel, outputs + END_OF_STEP if index == count - 1 else outputs)


def _write(channel: int, data: bytes) -> None:
    unsent = memoryview(data)
    while unsent:
        unsent = unsent[os.write(channel, unsent) :]
