"""What runs and schedules have in common about webhooks."""

import re

from workflow_engine.core.errors import invalid_argument

_PAUSES_SECONDS = (1, 10, 60, 600, 3600)


def seconds_until_retry(earlier_tries: int) -> int | None:
    """Returns how long to wait after a post has failed, or None if it is time to give up."""
    return _PAUSES_SECONDS[earlier_tries] if earlier_tries < len(_PAUSES_SECONDS) else None


def check_webhook(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", name):
        raise invalid_argument(
            "--webhook takes a name of letters, digits or _, and no URL; "
            "pass --webhook ops, and set WFE_WEBHOOK_OPS to the URL on the workers"
        )
    return name
