"""The `[models.*]` and `[providers.*]` tables of wfe.toml."""

from pydantic import ConfigDict

from workflow_engine.core.models import NonEmpty, SettingsTable


class ModelAlias(SettingsTable):
    id: NonEmpty
    base_url: str | None = None
    api_key_env: str | None = None


class ProviderTable(SettingsTable):
    """Its other keys are for the provider that `kind` names to validate."""

    model_config = ConfigDict(extra="allow")

    kind: NonEmpty
