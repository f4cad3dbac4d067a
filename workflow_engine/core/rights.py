"""The rights that `--allow` adds to reading."""

from collections.abc import Collection, Iterable
from typing import Literal

Right = Literal["write", "shell", "network", "host"]
"""`shell` runs commands in a sandbox, `network` lets them out of it, and `host` drops it."""


def with_implied(rights: Iterable[Right]) -> list[Right]:
    """Returns the rights in order, with `shell` added wherever `host` is."""
    given = set(rights)
    return sorted(given | {"shell"} if "host" in given else given)


def can_edit(rights: Collection[Right] | None) -> bool:
    """Returns whether a call with these rights can change files, as any command can."""
    return any(right != "network" for right in rights or ())
