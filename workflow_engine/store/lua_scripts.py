"""Puts together the Lua script of each transition, from its file and the library."""

import hashlib
import re
from functools import cache
from importlib.resources import files

_LUA = files(__package__) / "lua"
_LIBRARY = (
    "records",
    "keys",
    "batch",
    "queue",
    "parking",
    "prefixes",
    "questions",
    "children",
    "webhooks",
    "journal",
    "vendor_batches",
    "wait_queues",
    "totals",
    "spending",
    "rate_limits",
    "task_events",
    "spans",
    "jobs",
    "workers",
    "schedules",
)
# So that spending can always be stopped, and memory freed.
_EVEN_WHEN_FULL = (
    "stop",
    "pause",
    "settle",
    "release",
    "delete",
    "take_chores",
    "end_chore",
    "take_spans",
)

_FUNCTION = re.compile(rb"^(?:local )?function (\w+)\(.*\n(?:  .*\n|\n)*end\n", re.MULTILINE)
# Comments, strings and forward declarations, in which a function's name is no use of it.
_NO_CODE = re.compile(rb"""--.*|'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|^local [\w, ]+(?:--.*)?$""", re.M)
_WORD = re.compile(rb"\w+")


@cache
def library() -> bytes:
    """Returns the Lua that comes before every transition."""
    return b"\n".join((_LUA / "lib" / f"{part}.lua").read_bytes() for part in _LIBRARY) + b"\n"


def _library_for(transition: bytes) -> bytes:
    """Leaves out the functions that a transition cannot reach. Lua makes each anew at every run."""
    bodies = {found[1]: found[0] for found in _FUNCTION.finditer(library())}
    unread, reached = [transition, _FUNCTION.sub(b"", library())], set[bytes]()
    while unread:
        names = set(_WORD.findall(_NO_CODE.sub(b" ", unread.pop())))
        unread += [bodies[name] for name in (names & bodies.keys()) - reached]
        reached |= names
    return _FUNCTION.sub(lambda found: found[0] if found[1] in reached else b"", library())


@cache
def script_of(name: str) -> tuple[bytes, str]:
    """Returns a transition's source, and the digest by which Redis knows it."""
    transition = (_LUA / f"{name}.lua").read_bytes()
    source = _library_for(transition) + transition
    if name in _EVEN_WHEN_FULL:
        source = b"#!lua flags=allow-oom\n" + source
    return source, hashlib.sha1(source, usedforsecurity=False).hexdigest()
