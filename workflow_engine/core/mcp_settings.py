"""The `[mcp.*]` tables of wfe.toml: servers whose tools agents may use."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from workflow_engine.core.models import NonEmpty, SettingsTable


class McpServer(SettingsTable):
    command: Annotated[list[str], Field(min_length=1)] | None = None
    env: dict[str, str] = Field({}, repr=False)
    pass_env: tuple[NonEmpty, ...] = ()
    """Variables that the command gets although they look like secrets."""
    url: Annotated[str, Field(pattern=r"^https?://[^/\s]")] | None = Field(None, repr=False)
    api_key_env: NonEmpty | None = None
    """The variable that holds the bearer token for `url`."""
    timeout_ms: PositiveInt = 120_000
    """For starting the server, and for each use of a tool."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command or url")
        if self.url and (self.env or self.pass_env):
            raise ValueError("env and pass_env go with command, not with url")
        if self.command and self.api_key_env:
            raise ValueError("api_key_env goes with url; give a command its key with pass_env")
        return self
