"""The `[mcp.*]` tables of wfe.toml: servers whose tools agents may use."""

from workflow_engine.core.models import SettingsTable


class McpServer(SettingsTable):
    command: list[str] | None = None
    url: str | None = None
