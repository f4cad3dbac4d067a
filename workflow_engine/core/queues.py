"""The names of Celery's tasks and queues."""

import re
from typing import Literal

from workflow_engine.core.errors import invalid_argument

Role = Literal["runs", "agents"]
"""Each has its own queues and slots, so that waiting runs never starve their calls."""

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
