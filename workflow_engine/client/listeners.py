"""Listeners get their own copy of each event, and cannot harm a run or each other."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.events import EVENT_TYPES, Event

logger = logging.getLogger(__name__)

Listener = Callable[[Any], object]

_EVERY_TYPE = "*"


class Listeners:
    def __init__(self) -> None:
        self._entries: dict[object, tuple[str, Listener]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(self, event_type: str, listener: Listener) -> Callable[[], object]:
        if event_type not in (known := [*EVENT_TYPES, _EVERY_TYPE]):
            raise invalid_argument(f"no event is a {event_type!r}; use one of {', '.join(known)}")
        self._entries[key := object()] = event_type, listener
        return lambda: self._entries.pop(key, None)

    def tell(self, event: Event) -> None:
        for event_type, listener in list(self._entries.values()):
            if event_type in (event.type, _EVERY_TYPE):
                try:
                    returned = listener(event.model_copy(deep=True))
                except Exception:
                    logger.exception("a listener to %s raised", event.type)
                else:
                    if inspect.isawaitable(returned):
                        task = asyncio.create_task(_see_through(returned, event.type))
                        self._tasks.add(task)
                        task.add_done_callback(self._tasks.discard)

    async def finish(self, seconds: float) -> None:
        """Waits up to this long for async listeners, and then cancels them."""
        if self._tasks:
            _, unfinished = await asyncio.wait(self._tasks, timeout=seconds)
            for task in unfinished:
                task.cancel()


async def _see_through(work: Awaitable[object], event_type: str) -> None:
    try:
        await work
    except Exception:
        logger.exception("a listener to %s raised", event_type)
