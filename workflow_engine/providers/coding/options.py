"""The keys of a coding agent's `[providers.*]` table."""

from typing import Annotated

from pydantic import Field

from workflow_engine.core.models import NonEmpty, SettingsTable


class CodingOptions(SettingsTable):
    program: NonEmpty | None = None
    base_url: Annotated[str, Field(pattern=r"^https?://[^/\s]")] | None = None
    api_key_env: NonEmpty | None = None
    pass_env: tuple[NonEmpty, ...] = ()
    """Variables that the program gets although they look like secrets."""
