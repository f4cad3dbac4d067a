"""Waiting on conditions instead of sleeping."""

import asyncio
import inspect
import time

import psutil

PATIENCE = 60
_POLL_SECONDS = 0.02


def wait_until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(_POLL_SECONDS)
    return found


async def until(condition, what="the condition"):
    """As `wait_until`, on an event loop. The condition may be async."""
    deadline = time.monotonic() + PATIENCE
    while True:
        found = condition()
        if found := await found if inspect.isawaitable(found) else found:
            return found
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(_POLL_SECONDS)


async def event_of(run, kind, count=1, **fields):
    """The run's `count`th event of this kind that has these fields."""
    async for event in run.events():
        if event.type == f"workflow/{kind}" and fields.items() <= dict(event).items():
            count -= 1
            if count == 0:
                return event
    raise AssertionError(f"the run ended with too few {kind} events: {await run.result()}")


async def events_of(run, kind):
    return [event async for event in run.events(follow=False) if event.type == f"workflow/{kind}"]


def is_gone(process):
    """Takes a pid or a psutil process."""
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
