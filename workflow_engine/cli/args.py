"""Reads a script's args from `--args` or `--args-file`."""

import json
import re
from contextlib import suppress
from pathlib import Path

from workflow_engine.cli.tables import read_table
from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
lazy from workflow_engine.core.values import how_to_fit
lazy from workflow_engine.machine.files import read_text

FORMATS = ("json", "jsonl", "csv", "tsv")
STDIN = Path("-")

_FORMAT_OF_SUFFIX = {f".{name}": name for name in FORMATS} | {".ndjson": "jsonl"}
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_ROOM_FOR_INDENTS = 8
_MAX_DIGITS = 100  # Python reads no huge integer. One this long is refused later, by its path.


def parse_args(text: str) -> object:
    """Returns the JSON value that `text` is, or else the text, unless it starts like JSON."""
    try:
        return parse_json(text, "--args")
    except WorkflowError:
        if text.lstrip().startswith(("{", "[", '"')):
            raise
        return text


def read_args(path: Path, format_name: str | None, max_bytes: int) -> object:
    """Reads a file in the format that is given, or else the one that its name shows."""
    source = "stdin" if path == STDIN else str(path)
    if path.suffix.lower() in _SPREADSHEETS:
        raise invalid_argument(f"{source} is a workbook; save its sheet as CSV in UTF-8")
    limit = max_bytes * _ROOM_FOR_INDENTS
    text = read_text(None if path == STDIN else path, "args file", limit=limit)
    if len(text) == limit:
        raise WorkflowError(
            ErrorCode.RESOURCE_LIMIT,
            f"{source} is far over the limit of {max_bytes:,} bytes for args; "
            f"{how_to_fit(max_bytes)}",
        )
    if not text.strip():
        raise invalid_argument(f"{source} is empty; it should hold the script's args")
    format_name = format_name or _FORMAT_OF_SUFFIX.get(path.suffix.lower())
    match format_name or (_format_of_stream(text) if path == STDIN else "json"):
        case "csv":
            return read_table(text, source)
        case "tsv":
            return read_table(text, source, "\t")
        case "jsonl":
            lines = enumerate(text.split("\n"), 1)
            return [parse_json(line, f"{source}, line {n}") for n, line in lines if line.strip()]
        case _:
            return parse_json(text, source)


def _format_of_stream(text: str) -> str:
    first_line = text.lstrip().partition("\n")[0]
    for name, sample in (("json", text), ("jsonl", first_line)):
        with suppress(WorkflowError):
            value = parse_json(sample, "stdin")
            if name == "json" or isinstance(value, dict | list):  # "name" is a quoted header
                return name
    return "json" if re.match(r"[{\[]", first_line) else "csv"


def parse_json(text: str, source: str, code: ErrorCode = ErrorCode.INVALID_ARGUMENT) -> object:
    try:
        return json.loads(text, parse_int=lambda digits: int(digits[:_MAX_DIGITS]))
    except RecursionError:
        raise WorkflowError(code, f"{source} is nested far past limits.max_value_depth") from None
    except json.JSONDecodeError as error:
        cause = error if "\n" in text else f"{error.msg}: column {error.colno}"
        hint = 'write JSON such as {"files": ["a.py"]}, with strings in double quotes'
        raise WorkflowError(code, f"{source} is not JSON ({cause}); {hint}") from None
