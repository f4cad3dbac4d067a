"""Reads a CSV or TSV table as an array of objects. Every cell stays text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from workflow_engine.core.errors import WorkflowError, invalid_argument

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SEPARATOR_LINE = re.compile(r"sep=([^\r\n\"])(?=[\r\n])")  # as Excel reads it


def read_table(text: str, source: str, usual: str = ",") -> list[dict[str, str]]:
    """Returns an object for each row, with the first row's cells as keys.

    The header shows the separator, and a table of one column has the `usual` one. Empty rows are
    left out, and so are columns with neither a name nor a cell.
    """
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    if declared := _SEPARATOR_LINE.match(text):
        text, separator = text[declared.end() :], declared[1]
    else:
        separator = _find_separator(text, source, usual)
    _, header = next(_rows(text, source, separator), (0, []))
    is_spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])  # "a, b"
    rows = _rows(text, source, separator, is_spaced)
    header_line, header = next(rows, (0, []))
    names = [cell.strip() for cell in header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise _refusal(source, header_line, f"two columns are named {repeated[0]!r}; rename one")
    table = []
    for line, cells in rows:
        if len(cells) != len(names):
            raise _refusal(
                source,
                line,
                f"the row has {len(cells)} cell{'s' * (len(cells) > 1)}, but the header on line "
                f"{header_line} has {len(names)}; give each row a cell for each column, put a cell "
                f"that holds {separator!r} in double quotes, and delete any title or footer",
            )
        for column, (name, cell) in enumerate(zip(names, cells, strict=True), 1):
            if cell.strip() and not name:
                raise _refusal(
                    source,
                    line,
                    f"column {column} holds {cell[:40]!r}, but has no name in the header on line "
                    f"{header_line}; name it, or delete any title above the header",
                )
        if cells == header:
            raise _refusal(source, line, "the row repeats the header; delete it")
        table.append({name: cell for name, cell in zip(names, cells, strict=True) if name})
    if not table:
        raise invalid_argument(
            f"{source} has no rows; a table needs a line of column names, and rows below it"
        )
    return table


def _find_separator(text: str, source: str, usual: str) -> str:
    """Returns the one separator that splits the header, or `usual` if none does."""
    found = {}
    for separator in _SEPARATORS:
        with suppress(WorkflowError, StopIteration):
            line, header = next(_rows(text, source, separator))
            if len(header) > 1:
                found[separator] = line
    if usual == "\t" and usual in found:  # A TSV file's names may hold any of the others.
        return usual
    if len(found) > 1:
        first, second, *_ = found
        raise _refusal(
            source,
            found[first],
            f"the header holds both {_SEPARATORS[first]} and {_SEPARATORS[second]}; say which "
            f"separates the cells in a first line such as sep={second}",
        )
    return next(iter(found), usual)


def _rows(
    text: str, source: str, separator: str, is_spaced: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yields each row that is not empty, after the number of the line on which it starts."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=is_spaced, strict=True
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        problem = (
            "a cell that starts with a double quote does not end with one; put the whole cell in "
            'double quotes, and write each one inside it as ""'
        )
        raise _refusal(source, line, problem) from None


def _refusal(source: str, line: int, problem: str) -> WorkflowError:
    return invalid_argument(f"{source}, line {line}: {problem}")
