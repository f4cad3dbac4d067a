"""The rights that `--allow` adds to reading."""

from collections.abc import Collection, Iterable
from typing import Literal

Right = Literal["write", "shell", "network", "host"]
"""`shell` runs commands in a sandbox, `network` gives them the network, and `host` drops it."""


def with_implied(rights: Iterable[Right]) -> list[Right]:
    """Returns the rights in order, with `shell` added wherever `host` is."""
    given = set(rights)
    return sorted(given | {"shell"} if "host" in given else given)


def needs_sandbox(rights: Collection[Right]) -> bool:
    """Returns whether these rights allow commands, and only in the sandbox."""
    return "shell" in rights and "host" not in rights


def can_edit(rights: Collection[Right] | None) -> bool:
    """Returns whether a call with these rights can change files, as any command can."""
    return any(right != "network" for right in rights or ())
