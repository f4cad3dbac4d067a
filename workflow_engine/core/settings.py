"""Everything that wfe.toml and the WFE_* variables can say."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from workflow_engine.core.archive_urls import check_archive_url
from workflow_engine.core.forges import ForgeTable
from workflow_engine.core.limits import Limits
from workflow_engine.core.model_settings import ModelAlias
from workflow_engine.core.models import NonEmpty, SettingsTable
from workflow_engine.core.options import Permission
from workflow_engine.core.workspaces import WorkspaceTable

SandboxChoice = Literal["auto", "bubblewrap", "landlock", "sandbox-exec"]


class ProviderTable(SettingsTable):
    """A `[providers.*]` table. The provider that `kind` names validates its other keys."""

    model_config = ConfigDict(extra="allow")

    kind: NonEmpty

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}


class CommandOptions(SettingsTable):
    command: list[str] = Field(min_length=1)
    pass_env: tuple[NonEmpty, ...] = ()
    """Variables that the program gets although they look like secrets."""


class McpServer(SettingsTable):
    command: Annotated[list[str], Field(min_length=1)] | None = None
    env: dict[str, str] = Field({}, repr=False)
    pass_env: tuple[NonEmpty, ...] = ()
    """Variables that the command gets although they look like secrets."""
    url: Annotated[str, Field(pattern=r"^https?://[^/\s]")] | None = Field(None, repr=False)
    api_key_env: NonEmpty | None = None
    """The variable that holds the bearer token for `url`."""
    timeout_ms: PositiveInt = 120_000
    """The time allowed for starting the server, and for each use of a tool."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command or url")
        if self.url and (self.env or self.pass_env):
            raise ValueError("env and pass_env go with command, not with url")
        if self.command and self.api_key_env:
            raise ValueError("api_key_env goes with url; give a command its key with pass_env")
        return self


class Settings(SettingsTable):
    redis_url: str | None = Field(None, repr=False)
    home: Path | None = None
    provider: NonEmpty = "model"
    model: NonEmpty | None = None
    force_model: NonEmpty | None = None
    """The model for every call, whichever one the call names."""
    models: dict[str, ModelAlias] = {}
    providers: dict[str, ProviderTable] = {}
    mcp: dict[str, McpServer] = {}
    tools: list[NonEmpty] = []
    """Python functions that agents get as tools, each as `package.module:function`."""
    web_private_hosts: list[NonEmpty] = []
    """Hosts that `web_fetch` may reach although their addresses are private."""
    limits: Limits = Limits()
    allow: list[Permission] = []
    sandbox: SandboxChoice = "auto"
    sandbox_read: list[Path] = []
    """More paths that sandboxed commands may read."""
    sandbox_probe: bool = True
    """Whether a worker that grants `shell` looks for its sandbox at its start, or at first use."""
    workspaces: list[str] = []
    setup: str | None = None
    workspace: dict[str, WorkspaceTable] = {}
    forges: dict[str, ForgeTable] = {}
    max_pushes_per_minute: NonNegativeInt = 6
    """To one remote on another machine, by all runs together. 0 is no limit."""
    shutdown_grace_ms: NonNegativeInt = 3_600_000
    """How long a worker that is told to stop lets its calls finish."""
    retention_days: PositiveFloat | None = None
    archive_url: Annotated[str, AfterValidator(check_archive_url)] | None = Field(None, repr=False)
    """Where the turns of ended calls go. Without it they stay in Redis."""
