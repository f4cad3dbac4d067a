"""What a script asks for with `agent()`, `shell()` or `ask()`, and the rights of a call."""

from collections.abc import Collection, Iterable
from typing import Any, Literal

from msgspec import Struct

from workflow_engine.core.options import Permission

FailureKind = Literal["timeout", "limit", "invalid", "refused", "verify", "conflict"]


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
    kind: Literal["agent", "shell", "ask", "run"] = "agent"
    prompt: str
    """For `shell()`, the command; for `ask()`, the question; for a child run, its repository."""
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
    allow: list[Permission] | None = None
    """Narrows the run's rights for this call."""
    verify: str | None = None
    """A command that must succeed on the call's edits before they land."""
    attempts: int | None = None
    max_turns: int | None = None
    max_cost: float | None = None
    stall_ms: int | None = None
    merge: str | None = None
    """A commit whose conflicts with the head it is to resolve. No script can set this."""
    attachments: list[str] | None = None
    disallowed_tools: list[str] | None = None
    bash_command_clamp: list[str] | None = None
    """The only commands that the call may run. That cannot be enforced, so it may run none."""
    shared_prefix: int | None = None
    """How much of the prompt other calls of the run begin with, if that is worth caching."""
    cache_key: str | None = None
    """What `--cache` knows the call by. The driver sets these two, and no digest has them."""
