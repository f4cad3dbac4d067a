"""Feeds and reads a process's pipes on the event loop, in bounded memory."""

import asyncio
import os
from collections.abc import Callable
from typing import IO

_GAP = b"\n[... cut ...]\n"
_CHUNK = 64 * 1024
_MAX_PIPE_BYTES = 1024 * 1024


class Capture:
    """Keeps the head and the tail of a stream, `limit` bytes in all."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._head = bytearray()
        self._tail = bytearray()
        self.cut = False

    def add(self, chunk: bytes) -> None:
        room = self._limit // 2 - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        if (excess := len(self._head) + len(self._tail) - self._limit) > 0:
            del self._tail[:excess]
            self.cut = True

    def __bytes__(self) -> bytes:
        gap = _GAP if self.cut and len(_GAP) < len(self._tail) else b""
        return b"".join((self._head, gap, self._tail[len(gap) :]))


class Lines:
    """Splits a stream into lines, without their ends and each cut to `limit` bytes."""

    def __init__(self, limit: int, on_line: Callable[[bytes], None]) -> None:
        self._limit = limit
        self._on_line = on_line
        self._line = Capture(limit)

    def add(self, chunk: bytes) -> None:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._line.add(end)
            line, self._line = self._line, Capture(self._limit)
            self._on_line(bytes(line))
        self._line.add(rest)

    def finish(self) -> None:
        if line := bytes(self._line):
            self._on_line(line)


class Pipes:
    """A process's pipes. Unlike asyncio's, they never wait for the far end to close."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._readers: dict[IO[bytes], tuple[Capture | Lines, ...]] = {}
        self._writers: set[IO[bytes]] = set()
        self.fault: asyncio.Future[Exception] = self._loop.create_future()
        """Completes with whatever exception a listener raises."""

    def feed(self, pipe: IO[bytes], data: bytes) -> None:
        os.set_blocking(pipe.fileno(), False)
        self._writers.add(pipe)
        self._write(pipe, memoryview(data))

    def listen(self, pipe: IO[bytes], *listeners: Capture | Lines) -> None:
        os.set_blocking(pipe.fileno(), False)
        self._readers[pipe] = listeners
        self._loop.add_reader(pipe.fileno(), self._read, pipe, _CHUNK)

    def drain(self) -> None:
        for pipe in list(self._readers):
            self._read(pipe, _MAX_PIPE_BYTES)

    def close(self) -> None:
        for pipe in [*self._readers, *self._writers]:
            self._close(pipe)

    def _write(self, pipe: IO[bytes], data: memoryview) -> None:
        try:
            data = data[os.write(pipe.fileno(), data) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            data = data[:0]  # A program is free not to read its input.
        if data:
            self._loop.add_writer(pipe.fileno(), self._write, pipe, data)
        else:
            self._close(pipe)

    def _read(self, pipe: IO[bytes], limit: int) -> None:
        try:
            chunk = os.read(pipe.fileno(), limit)
        except BlockingIOError:
            return
        try:
            for listener in self._readers[pipe]:
                listener.add(chunk)
        except Exception as error:
            self.fault.set_result(error)
            self._close(pipe)
        else:
            if not chunk:
                self._close(pipe)

    def _close(self, pipe: IO[bytes]) -> None:
        if self._readers.pop(pipe, None):
            self._loop.remove_reader(pipe.fileno())
        else:
            self._writers.remove(pipe)
            self._loop.remove_writer(pipe.fileno())
        pipe.close()
