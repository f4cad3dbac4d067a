"""The names of Celery's tasks and queues."""

import re
from typing import Literal

from workflow_engine.core.errors import invalid_argument

Role = Literal["runs", "agents"]
"""Each role has its own queues and slots, so that waiting runs never starve their calls."""

RUN_TASK = "wfe.run"
AGENT_TASK = "wfe.agent"
DEFAULT_POOL = "default"
POOL_NAME = r"^[A-Za-z0-9_-]{1,64}$"


def queue_name(role: Role, pool: str) -> str:
    return f"wfe.{role}.{pool}"


def check_pool(pool: str) -> str:
    if not re.fullmatch(POOL_NAME, pool):
        raise invalid_argument(f"{pool!r} is no pool name: use up to 64 letters, digits, - or _")
    return pool


def task_id(run_id: str, seq: int) -> str:
    """Returns a job's Celery task id: a call's `childId`, or the run's id for its script."""
    return f"{run_id}-{seq}" if seq else run_id


def parse_task_id(text: str) -> tuple[str, int] | None:
    found = re.fullmatch(r"([0-9a-f]{16})(?:-([0-9]{1,9}))?", text)
    return (found[1], int(found[2] or 0)) if found else None


def unserved(queue: str) -> str:
    _, role, pool = queue.split(".", 2)
    option = "" if pool == DEFAULT_POOL else f" --pool {pool}"
    return (
        f"no live worker serves {queue}, so its jobs wait; start `wfe worker --role {role}{option}`"
    )
