"""The store waits out an outage of Redis, but whoever sent a request has to hear of it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from fastapi import Request, Response
from fastapi.routing import APIRoute

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.web.site import ThisSite, site_of

_PROBE_EVERY_SECONDS = 0.5
_PATIENCE_SECONDS = 3


async def check_redis(site: ThisSite) -> None:
    try:
        await asyncio.wait_for(site.engine.store.fleet.workers(), _PATIENCE_SECONDS)
    except TimeoutError:
        message = f"Redis has not answered in {_PATIENCE_SECONDS} seconds; ask again once it is up"
        raise WorkflowError(ErrorCode.STORE_UNAVAILABLE, message) from None


class RepeatableRoute(APIRoute):
    """Takes as long as it needs while Redis answers, and gives up when Redis does not.

    What it has sent to the store is carried out all the same, so a repeat must do no harm.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()

        async def answer_or_give_up(request: Request) -> Response:
            tasks = [asyncio.create_task(work(request)) for work in (answer, _raise_at_an_outage)]
            try:
                return await next(asyncio.as_completed(tasks))
            finally:
                for task in tasks:
                    task.cancel()

        return answer_or_give_up


async def _raise_at_an_outage(request: Request) -> NoReturn:
    while True:
        await asyncio.sleep(_PROBE_EVERY_SECONDS)
        await check_redis(await site_of(request))
