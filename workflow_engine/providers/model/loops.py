"""Notices a model that goes round in circles."""

from collections import deque
from collections.abc import Iterable

from pydantic_ai import ToolCallPart, ToolReturnPart

_MAX_CYCLE = 4
_REPEATS_UNTIL_WARNING = 5
MAX_REPEATS = 12
_WARNING = (
    "You keep making the same tool calls and getting the same results. Do something else, or give "
    "your answer. If you go on like this you will be stopped."
)


class LoopDetector:
    """Counts the turns in a row whose calls and results were those of a recent turn.

    A call whose result changes, as in polling, is no repeat.
    """

    def __init__(self) -> None:
        self._recent: deque[int] = deque(maxlen=_MAX_CYCLE)
        self._repeats = 0

    @property
    def is_stuck(self) -> bool:
        return self._repeats >= MAX_REPEATS

    def observe(
        self, calls: Iterable[ToolCallPart], results: Iterable[ToolReturnPart]
    ) -> str | None:
        """Takes one turn, and returns a warning for the model if one is due."""
        asked = frozenset((call.tool_name, call.args_as_json_str()) for call in calls)
        turn = hash((asked, frozenset(result.model_response_str() for result in results)))
        self._repeats = self._repeats + 1 if turn in self._recent else 0
        self._recent.append(turn)
        return _WARNING if self._repeats == _REPEATS_UNTIL_WARNING else None
