"""Runs other programs so that nothing they start outlives them."""

import asyncio
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from workflow_engine.machine.process_keeper import TreeKeeper
from workflow_engine.machine.process_pipes import Capture, Lines, Pipes

_keeper = TreeKeeper()


@dataclass(frozen=True)
class Finished:
    exit_code: int
    """Minus the signal's number, if one ended the process."""
    stdout: bytes
    stderr: bytes
    cut: bool
    """Whether either stream lost its middle."""


async def run_process(
    argv: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str],
    stdin: bytes = b"",
    max_output_bytes: int,
    on_line: Callable[[bytes], None] | None = None,
    pass_fds: Sequence[int] = (),
) -> Finished:
    """Runs a program to its end. Raises `OSError` if it cannot be started.

    Its whole tree is killed when it exits, when the task is cancelled, when `on_line` raises and
    when this process dies. `on_line` gets each line of stdout, without its newline.
    `max_output_bytes` bounds each stream, and each such line.
    """
    stdout, stderr = Capture(max_output_bytes), Capture(max_output_bytes)
    lines = [Lines(max_output_bytes, on_line)] if on_line else []
    pipes = Pipes()
    mark = _keeper.new_mark()
    try:
        process = _spawn(argv, cwd, {**env, mark: "1"}, pass_fds)
        _keeper.keep(mark, process.pid)
        assert process.stdin and process.stdout and process.stderr
        pipes.feed(process.stdin, stdin)
        pipes.listen(process.stdout, stdout, *lines)
        pipes.listen(process.stderr, stderr)
        exited = _exit_code(process)
        await asyncio.wait((exited, pipes.fault), return_when=asyncio.FIRST_COMPLETED)
        pipes.drain()
    finally:
        # The pipes stay open until then: a parent that died of SIGPIPE would orphan its children.
        with closing(pipes):
            await asyncio.shield(asyncio.wrap_future(_keeper.kill(mark)))
    if pipes.fault.done():
        raise pipes.fault.result()
    for listener in lines:
        listener.finish()
    return Finished(exited.result(), bytes(stdout), bytes(stderr), stdout.cut or stderr.cut)


def _spawn(
    argv: Sequence[str | Path], cwd: Path | None, env: Mapping[str, str], pass_fds: Sequence[int]
) -> subprocess.Popen[bytes]:
    # Not the loop's own subprocesses: uvloop's fork the whole worker, and give the program
    # sockets, on which `echo > /dev/stderr` fails.
    pipe = subprocess.PIPE
    return subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        start_new_session=True,
        pass_fds=pass_fds,
    )


def _exit_code(process: subprocess.Popen[bytes]) -> asyncio.Future[int]:
    exited: Future[int] = Future()
    threading.Thread(target=lambda: exited.set_result(process.wait()), daemon=True).start()
    return asyncio.wrap_future(exited)
