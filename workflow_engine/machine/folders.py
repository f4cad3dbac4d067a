"""Where the engine keeps things on this machine."""

from pathlib import Path

import platformdirs

from workflow_engine.core.settings import Settings

_NAME = "wfe"


def data_folder(settings: Settings) -> Path:
    """The embedded Redis's ledgers, and a worker's mirrors and checkouts."""
    return (settings.home or platformdirs.user_data_path(_NAME)).expanduser().resolve()


def cache_folder() -> Path:
    """Downloaded programs and models, which can always be fetched again."""
    return platformdirs.user_cache_path(_NAME)


def config_folder() -> Path:
    return platformdirs.user_config_path(_NAME)
