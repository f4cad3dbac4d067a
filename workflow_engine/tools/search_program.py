"""Finds the lines of files that match a pattern. `search.py` runs this as a process.

It reads its arguments as JSON, and prints what the model is told as JSON. Every search waits for
it to start, so it imports as little as it can.
"""

import json
import os
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from pathlib import Path

import re2

from workflow_engine.tools.bounds import OutputPage, ToolError
from workflow_engine.tools.text_files import as_text, masked, read_content, shown_line


def main() -> None:
    folder, names, pattern, secrets = json.load(sys.stdin)
    os.chdir(folder)
    page = OutputPage()
    page.extend(_matches(_compile(pattern), names, secrets))
    text = page.text(if_empty="No matches.", if_full="There are more; narrow the search.")
    json.dump(text, sys.stdout)


def _compile(pattern: str) -> re2._Regexp[bytes]:
    """Compiles a pattern with RE2, which takes linear time whatever the pattern."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(f"(?m){pattern}".encode(), options)
    except re2.error as error:
        sys.exit(f"invalid pattern: {as_text(error.args[0]).replace('(?m)', '', 1)}")


def _matches(
    pattern: re2._Regexp[bytes], names: list[str], secrets: Mapping[str, str]
) -> Iterator[str]:
    for name in names:
        try:
            content = masked(read_content(Path(name)), secrets)
        except ToolError, OSError:  # Links, binary files, and files that have just gone.
            continue
        content = content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
        start, number = 0, 1
        while start < len(content) and (found := pattern.search(content, start)):
            number += content.count(b"\n", start, found.start())
            start = content.rfind(b"\n", 0, found.start()) + 1
            end = content.find(b"\n", start) + 1 or len(content)
            if start < end:
                yield f"{name}:{number}:{shown_line(content[start:end])}"
            start, number = end, number + 1
