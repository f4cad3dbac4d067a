"""What a script asks for with `agent()` or `shell()`."""

from typing import Any, Literal

from msgspec import Struct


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
