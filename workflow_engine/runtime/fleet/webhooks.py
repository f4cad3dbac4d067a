"""Reports a failed fire. A webhook's URL is a secret: only workers have it, and none shows it."""

import asyncio
import json
import os
import re
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.schedules import Occurrence, Schedule

_TIMEOUT_SECONDS = 5


def check_webhook(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", name):
        raise invalid_argument(
            "--webhook takes a name of letters, digits or _, and no URL; "
            "pass --webhook ops, and set WFE_WEBHOOK_OPS to the URL on the workers"
        )
    return name


async def report_failure(schedule: Schedule, fire: Occurrence) -> str | None:
    """Gives what went wrong, for the history."""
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
    """Not with httpx, which logs each URL."""
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    urlopen(request, timeout=_TIMEOUT_SECONDS).close()
