"""Writing to the terminal. Labels, logs and answers are text, and never commands to it."""

import json
import re
import sys
from contextlib import suppress

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells control characters as JSON does, so JSON stays JSON."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(text[: width * 4].split())
    return printable(line if len(line) <= width else f"{line[: width - 1]}…")


def say(text: str) -> None:
    """Progress and complaints. A reader that has gone away must not stop a paid run."""
    with suppress(BrokenPipeError):
        print(printable(text), file=sys.stderr, flush=True)


def show(text: str) -> None:
    print(printable(text))


def print_json(value: object, indent: int | None = None) -> None:
    show(json.dumps(value, ensure_ascii=False, indent=indent))


def print_value(value: object) -> None:
    """Text as it is, and anything else as JSON. A pipe gets every character."""
    if not isinstance(value, str):
        print_json(value, indent=2)
    elif sys.stdout.isatty():
        show(value)
    else:
        print(value.encode(errors="replace").decode())


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        show("  ".join(map(str.ljust, row, widths)).rstrip())
