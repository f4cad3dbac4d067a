"""Everything that wfe.toml and the WFE_* variables can say."""

from pathlib import Path

from pydantic import Field

from workflow_engine.core.calls import Right
from workflow_engine.core.limits import Limits
from workflow_engine.core.mcp_settings import McpServer
from workflow_engine.core.models import NonEmpty, SettingsTable
from workflow_engine.core.provider_settings import ModelAlias, ProviderTable


class Settings(SettingsTable):
    redis_url: str | None = Field(None, repr=False)
    home: Path | None = None
    provider: NonEmpty = "model"
    model: NonEmpty | None = None
    models: dict[str, ModelAlias] = {}
    providers: dict[str, ProviderTable] = {}
    mcp: dict[str, McpServer] = {}
    limits: Limits = Limits()
    allow: list[Right] = []
    workspaces: list[str] = []
    setup: str | None = None
