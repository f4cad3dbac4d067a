"""Everything that wfe.toml and the WFE_* variables can say."""

from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat

from workflow_engine.core.limits import Limits
from workflow_engine.core.mcp_settings import McpServer
from workflow_engine.core.models import NonEmpty, SettingsTable
from workflow_engine.core.provider_settings import ModelAlias, ProviderTable
from workflow_engine.core.rights import Right

SandboxChoice = Literal["auto", "bubblewrap", "landlock", "sandbox-exec"]


class Settings(SettingsTable):
    redis_url: str | None = Field(None, repr=False)
    home: Path | None = None
    provider: NonEmpty = "model"
    model: NonEmpty | None = None
    force_model: NonEmpty | None = None
    """For every call, whichever model it names."""
    models: dict[str, ModelAlias] = {}
    providers: dict[str, ProviderTable] = {}
    mcp: dict[str, McpServer] = {}
    limits: Limits = Limits()
    allow: list[Right] = []
    sandbox: SandboxChoice = "auto"
    sandbox_read: list[Path] = []
    """More paths that sandboxed commands may read."""
    sandbox_probe: bool = True
    """Whether a worker that grants `shell` looks for its sandbox at its start, or at first use."""
    workspaces: list[str] = []
    setup: str | None = None
    shutdown_grace_ms: NonNegativeInt = 3_600_000
    """How long a worker that is told to stop lets its calls finish."""
    retention_days: PositiveFloat | None = None
