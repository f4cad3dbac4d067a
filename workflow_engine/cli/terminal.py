"""Writing to the terminal. Labels, logs and answers are text, and never commands to it."""

import json
import logging
import os
import re
import sys
from typing import TextIO

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells control characters as JSON does, so JSON stays JSON."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(text[: width * 4].split())
    return printable(line if len(line) <= width else f"{line[: width - 1]}…")


class OutputError(Exception):
    """Standard output is closed or full."""


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


def prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: PTH123, SIM115 (for good)
        # A program that reads our JSON expects UTF-8, whatever the locale.
        stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
        setattr(sys, name, stream)
    logging.basicConfig(format="%(message)s", handlers=[_Saying()])


def say(text: str) -> None:
    """Writes to stderr. If its reader has gone, the text is dropped and the run goes on."""
    try:
        print(printable(text), file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def show(text: str) -> None:
    _write(printable(text) + "\n")


def flush() -> None:
    _write("", flush=True)


def _write(text: str, flush: bool = False) -> None:
    try:
        print(text, end="", flush=flush)
    except OSError as error:
        _discard(sys.stdout)
        raise OutputError(error.strerror) from error


def _discard(stream: TextIO) -> None:
    """Sends a broken stream to /dev/null, so that flushing it at exit cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_json(value: object, indent: int | None = None) -> None:
    show(json.dumps(value, ensure_ascii=False, indent=indent))


def print_value(value: object) -> None:
    """Prints text as it is, and anything else as JSON. A pipe gets every character."""
    if not isinstance(value, str):
        print_json(value, indent=2)
    elif sys.stdout.isatty():
        show(value)
    else:
        _write(value.encode(errors="replace").decode() + "\n")


def format_table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows)


def print_table(rows: list[list[str]]) -> None:
    if rows:
        show(format_table(rows))
