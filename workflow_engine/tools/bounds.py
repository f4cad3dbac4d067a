"""The limits on what a tool takes in and puts out, and the error by which it refuses."""

from collections.abc import Iterable

MAX_OUTPUT = 50_000
MAX_LINE = 2_000
MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_ENTRIES = 200_000
"""Files and folders that one listing or search may visit."""


class ToolError(Exception):
    """A tool's refusal. It goes back to the model, which can then try something else."""


class OutputPage:
    """Collects as many whole lines as fit in a tool's output."""

    _ROOM_FOR_ADVICE = 200

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.full = False
        self._room = MAX_OUTPUT - self._ROOM_FOR_ADVICE

    def extend(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._room -= len(line) + 1
            if self._room < 0:
                self.full = True
                return
            self.lines.append(line)

    def text(self, *, if_empty: str, if_full: str) -> str:
        return "\n".join([*self.lines, f"[{if_full}]"] if self.full else self.lines) or if_empty


def shortened(text: str, limit: int) -> str:
    """Cuts the middle out of long text, since a command's verdict comes last."""
    gap = " [... cut ...] "
    if len(text) <= limit:
        return text
    half = (limit - len(gap)) // 2
    return text[:half] + gap + text[-half:]
