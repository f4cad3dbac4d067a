"""Waits for a coroutine from ordinary code, also where an event loop is running already."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any


def run_blocking[T](work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but it works in a notebook too. Ctrl-C cancels the work."""
    loop = None
    with suppress(RuntimeError):
        loop = asyncio.get_running_loop()
    return _run_in_thread(work) if loop else asyncio.run(work)


def _run_in_thread[T](work: Coroutine[Any, Any, T]) -> T:
    started: Future[asyncio.Task[T]] = Future()

    async def main() -> T:
        started.set_result(task := asyncio.create_task(work))
        return await task

    with ThreadPoolExecutor(1) as thread:
        ended = thread.submit(asyncio.run, main())
        try:
            return ended.result()
        except KeyboardInterrupt:
            task = started.result()
            with suppress(RuntimeError):  # It has just ended, and its loop is closed.
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise
