"""Lets Celery's synchronous tracer, and the task inside it, wait on the event loop."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

_T = TypeVar("_T")


async def run_in_greenlet(function: Callable[..., _T], *args: object) -> _T:
    """Calls `function`, and awaits on its behalf whatever it passes to `wait_for`."""
    child = greenlet(function)
    handed: Any = child.switch(*args)
    while not child.dead:
        try:
            result = await handed
        except BaseException as error:
            handed = child.throw(error)
        else:
            handed = child.switch(result)
    return handed  # type: ignore[no-any-return]


def wait_for(awaitable: Awaitable[_T]) -> _T:
    parent = getcurrent().parent
    if parent is None:
        raise RuntimeError("this task needs the engine's own pool: start the worker without -P")
    return parent.switch(awaitable)  # type: ignore[no-any-return]
