"""The `[forges.*]` tables of wfe.toml: the hosts on which pull requests are opened."""

from typing import Annotated, Literal

from pydantic import Field

from workflow_engine.core.models import NonEmpty, SettingsTable


class ForgeTable(SettingsTable):
    kind: Literal["github", "gitlab", "gitea"]
    api_url: Annotated[str, Field(pattern=r"^https?://[^/\s]")]
    token_env: NonEmpty
