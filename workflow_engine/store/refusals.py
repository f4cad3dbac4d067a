"""Sorts Redis's error replies by what a caller should do about them."""

import re
from enum import Enum, auto

from redis import exceptions


class Refusal(Enum):
    BUSY = auto()
    """It passes by itself: a slow script, data that is loading, or too few replicas."""
    DEMOTED = auto()
    """The server is a replica, so the primary is elsewhere."""
    FULL = auto()
    """Its memory or its disk is full. Reads still work."""
    DENIED = auto()
    """The user's ACL lacks a command, a key or a channel."""
    CLUSTER = auto()


_PATTERNS = {
    Refusal.BUSY: r"(BUSY|LOADING|NOREPLICAS)\b",
    Refusal.DEMOTED: r"(READONLY|MASTERDOWN|UNBLOCKED)\b",
    Refusal.FULL: r"(OOM|MISCONF)\b",
    Refusal.DENIED: r"NOPERM\b|ACL failure in script|The user executing the script can't",
    Refusal.CLUSTER: r"(MOVED|CLUSTERDOWN|CROSSSLOT)\b|SELECT is not allowed in cluster"
    r"|(Lua script|Script|Command \S+ in script) attempted to .*(cluster|slot)",
}
# An error that a script catches and returns may have these before its code.
_PREFIX = r"(ERR |@?user_script:\d+: )*"


def refusal_of(error: BaseException) -> Refusal | None:
    """Returns the same for the reply to a command, to a batch, and to one request of a batch."""
    if not isinstance(error, exceptions.RedisError):
        return None
    text = describe(error)
    kinds = (kind for kind, pattern in _PATTERNS.items() if re.match(f"{_PREFIX}({pattern})", text))
    return next(kinds, None)


def describe(error: BaseException) -> str:
    """Returns Redis's words, with the code that redis-py strips and without a script's digest."""
    text = re.sub(r" script: [0-9a-f]{40}.*", "", str(error))
    code = getattr(error, "status_code", None)
    return text if code in (None, "ERR") or text.startswith(str(code)) else f"{code} {text}"
