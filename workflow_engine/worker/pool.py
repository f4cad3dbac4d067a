"""A Celery pool whose slots are tasks on one event loop, so that waiting costs almost nothing."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, NamedTuple, cast

import uvloop
from celery.concurrency.base import BasePool
from greenlet import getcurrent, greenlet

from workflow_engine.worker.hooks import check_overrides

logger = logging.getLogger(__name__)

_MAX_IDLE_GREENLETS = 1000
_idle_greenlets: list[greenlet] = []
"""They are used again, since Python maps memory for each new one's frames, and then unmaps it."""


class _Returned(NamedTuple):
    value: Any


@check_overrides(own=("limit_task", "submit", "spawn", "_trace"))
class AsyncioPool(BasePool):  # type: ignore[misc]
    """Runs tasks on an event loop in its own thread, since Celery's loop has the main one."""

    signal_safe = False
    body_can_be_buffer = True

    def on_start(self) -> None:
        self.loop = uvloop.new_event_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._slots: dict[str, asyncio.Semaphore] = {}
        threading.Thread(target=self.loop.run_forever, name="pool", daemon=True).start()

    def limit_task(self, name: str, slots: int) -> None:
        """Caps a task's slots. Prefetch counts do too, but they restart after a lost connection."""
        self._slots[name] = asyncio.Semaphore(slots)

    def submit[T](self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Runs a coroutine on the pool's loop, from another thread."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def on_apply(self, target: Any, args: Any, kwargs: Any, **options: Any) -> None:
        name, task_id, request, *_ = args
        # Spares the tracer a second reading of the body, and a search for custom headers.
        request["headers"] = {}
        decoded = (name, task_id, request, (request["args"], request["kwargs"], None), None, None)
        trace = self._trace(target, decoded, options["accept_callback"], options["callback"])
        self.loop.call_soon_threadsafe(self.spawn, trace)

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = self.loop.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _trace(
        self,
        tracer: Callable[..., object],
        args: tuple[Any, ...],
        on_accepted: Callable[[int, float], None],
        on_done: Callable[[object], None],
    ) -> None:
        try:
            async with self._slots.get(args[0]) or asyncio.Semaphore():
                on_accepted(os.getpid(), time.monotonic())
                on_done(await run_in_greenlet(tracer, *args))
        except Exception:
            logger.exception("task %s could not be traced", args[1])


async def run_in_greenlet[T](function: Callable[..., T], *args: object) -> T:
    """Calls `function`, and awaits on its behalf whatever it passes to `wait_for`."""
    child = _idle_greenlets.pop() if _idle_greenlets else greenlet(_serve)
    handed: Any = child.switch(function, args)
    while not isinstance(handed, _Returned):
        try:
            result = await handed
        except BaseException as error:
            handed = child.throw(error)
        else:
            handed = child.switch(result)
    if len(_idle_greenlets) < _MAX_IDLE_GREENLETS:
        _idle_greenlets.append(child)
    return handed.value  # type: ignore[no-any-return]


def _serve(function: Callable[..., object], args: tuple[object, ...]) -> None:
    while True:
        function, args = cast(greenlet, getcurrent().parent).switch(_Returned(function(*args)))


def wait_for[T](awaitable: Awaitable[T]) -> T:
    parent = getcurrent().parent
    if parent is None:
        raise RuntimeError("this task needs the engine's own pool: start the worker without -P")
    return parent.switch(awaitable)  # type: ignore[no-any-return]
