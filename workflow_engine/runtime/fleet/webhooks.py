"""Reports a failed fire. A webhook's URL is a secret: only workers have it, and none shows it."""

import asyncio
import json
import os
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from workflow_engine.core.schedules import Occurrence, Schedule

_TIMEOUT_SECONDS = 5


async def report_failure(schedule: Schedule, fire: Occurrence) -> str | None:
    """Posts a failed fire to its webhook. Returns what went wrong, if anything."""
    variable = f"WFE_WEBHOOK_{schedule.webhook}".upper()
    url = os.environ.get(variable, "")
    if not url.startswith(("http://", "https://")):
        return f"set {variable} to an http(s) URL on every worker"
    body = {
        "text": f"Schedule {schedule.name} failed: {fire.reason}",
        "schedule": schedule.name,
        "workflow": schedule.workflow,
        "fire": fire.to_json(),
    }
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
