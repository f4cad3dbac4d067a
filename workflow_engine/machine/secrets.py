"""Tells which of this process's variables are secrets, and keeps them from other programs."""

import os
import re
from collections.abc import Collection

from workflow_engine.core.settings import Settings

_SECRET_NAME = re.compile(
    r"^WFE_|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY|TOKENS?(_|$)"
    r"|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN|JWT|HEADERS|WEBHOOK)(_|$)|_PWD$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]*@|\b(redis|valkey)s?(\+\w+)?://|[?&](\w*(key|token|password)|sig)=", re.IGNORECASE
)
# These can carry credentials, and git refuses to run with only some of them.
_GIT_CONFIG = re.compile(r"GIT_CONFIG_(COUNT|KEY_\d+|VALUE_\d+)")


def command_environment(settings: Settings, passed: Collection[str] = ()) -> dict[str, str]:
    """This process's, without the engine's settings and what looks like a secret, unless passed."""
    tables = [*settings.models.values(), *settings.providers.values(), *settings.mcp.values()]
    keys = {str(getattr(table, "api_key_env", None)) for table in tables}
    keys.update(name for table in tables for name in getattr(table, "pass_env", ()))
    return {
        name: value
        for name, value in os.environ.items()
        if name in passed or not (name in keys or _looks_secret(name, value))
    }


def _looks_secret(name: str, value: str) -> bool:
    return bool(
        _SECRET_NAME.search(name) or _SECRET_VALUE.search(value) or _GIT_CONFIG.fullmatch(name)
    )
