"""Posts to webhooks. A webhook's URL is a secret: only workers have it, and none shows it."""

import asyncio
import json
import logging
import os
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from workflow_engine.core.errors import RunNotFoundError
from workflow_engine.core.schedules import Occurrence, Schedule
from workflow_engine.core.webhooks import seconds_until_retry
from workflow_engine.store.posts import Post
from workflow_engine.store.store import Store

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_POLL_SECONDS = 1
_MAX_TEXT_LENGTH = 1000


class RunReporter:
    """Delivers the posts that runs have queued."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = asyncio.Lock()

    async def keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self.report_due()

    async def report_due(self) -> None:
        async with self._lock:
            try:
                posts = await self._store.posts.take()
                await asyncio.gather(*(self._deliver(text, post) for text, post in posts.items()))
            except Exception:
                logger.exception("could not post to webhooks")

    async def _deliver(self, text: bytes, post: Post) -> None:
        try:
            problem = await self._report(post)
        except RunNotFoundError:  # it has been pruned
            problem = None
        if problem:
            logger.warning("run %s: its webhook was not delivered: %s", post.run_id, problem)
        await self._store.posts.end(text, seconds_until_retry(post.tries) if problem else None)

    async def _report(self, post: Post) -> str | None:
        run = (await self._store.runs.record(post.run_id)).summary()
        text = f"Run {run.run_id} ({run.name}) "
        if post.event == "completed":
            text += "completed"
        elif post.event == "failed":
            text += f"failed: {run.error or '; '.join(run.problems)}"
        elif run.questions:
            text += f"asks: {run.questions[0].question}"
        elif run.forecast:
            text += f"is waiting: {run.holdup}"
        else:
            return None  # Somebody has seen to it already.
        body = {
            "text": text[:_MAX_TEXT_LENGTH],
            "id": f"{run.run_id}:{post.position}",
            "event": post.event,
            "run": run.to_json(),
        }
        return await _send(post.webhook, body)


async def report_fire(schedule: Schedule, fire: Occurrence) -> str | None:
    """Posts a fire that failed or was held up. Returns what went wrong, if anything."""
    news = "skipped a fire" if fire.held_up_by else "failed"
    body = {
        "text": f"Schedule {schedule.name} {news}: {fire.reason}",
        "schedule": schedule.name,
        "workflow": schedule.workflow,
        "fire": fire.to_json(),
    }
    return await _send(str(schedule.webhook), body)


async def _send(webhook: str, body: object) -> str | None:
    variable = f"WFE_WEBHOOK_{webhook}".upper()
    url = os.environ.get(variable, "")
    if not url.startswith(("http://", "https://")):
        return f"set {variable} to an http(s) URL on every worker"
    try:
        await asyncio.to_thread(_post, url, body)
    except HTTPError as error:
        return f"HTTP {error.code}"
    except (OSError, ValueError, HTTPException) as error:  # Its message may quote the URL.
        return type(error.__context__ or error).__name__
    return None


def _post(url: str, body: object) -> None:
    """Posts JSON with urllib, because httpx logs each URL."""
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    urlopen(request, timeout=_TIMEOUT_SECONDS).close()
