"""What a script asks for with `agent()` or `shell()`, and the rights that a call can have."""

from collections.abc import Collection, Iterable
from typing import Any, Literal

from msgspec import Struct

from workflow_engine.core.options import Permission


def with_implied(rights: Iterable[Permission]) -> list[Permission]:
    """Returns the rights in order, with `shell` added wherever `host` is."""
    given = set(rights)
    return sorted(given | {"shell"} if "host" in given else given)


def needs_sandbox(rights: Collection[Permission]) -> bool:
    """Returns whether these rights allow commands, and only in the sandbox."""
    return "shell" in rights and "host" not in rights


def can_edit(rights: Collection[Permission] | None) -> bool:
    """Returns whether a call with these rights can change files, as any command can."""
    return any(right != "network" for right in rights or ())


class Call(Struct, frozen=True, rename="camel", omit_defaults=True, kw_only=True):
    seq: int
    kind: Literal["agent", "shell"] = "agent"
    prompt: str
    """For `shell()`, the command."""
    label: str
    phase: str | None = None
    schema: dict[str, Any] | bool | None = None
    model: str | None = None
    provider: str | None = None
    """The model's vendor, as scripts use the word; not the provider that runs the call."""
    effort: str | None = None
    isolation: Literal["worktree"] | None = None
    agent_type: str | None = None
    timeout_ms: int | None = None
    pool: str | None = None
