"""A wfe.toml that arrives with a clone may not run a command or send a key anywhere unasked."""

import hashlib
from pathlib import Path

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.settings import Settings
from workflow_engine.machine.folders import config_folder

_ANY_FLEETS_SLOTS = 16


def trust(path: Path, text: str) -> None:
    mark = _mark(path, text)
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def check(path: Path, text: str, asked: Settings, users_own: Settings) -> None:
    keys = _needing_trust(asked, users_own)
    if keys and not _mark(path, text).exists():
        raise WorkflowError(
            ErrorCode.SETTINGS_INVALID,
            f"{path} sets {', '.join(keys)}, which a file that came with a repository may not do "
            "unasked; read it, and then run `wfe trust`",
        )


def _needing_trust(asked: Settings, users_own: Settings) -> list[str]:
    keys = asked.model_fields_set - {"limits"}
    if asked.model in users_own.models:
        keys.remove("model")
    for name in asked.limits.model_fields_set:
        limit, own_limit = getattr(asked.limits, name), getattr(users_own.limits, name)
        if name == "max_concurrent_agents":  # where 0 is not the lowest
            limit, own_limit = limit or own_limit * 2, own_limit or _ANY_FLEETS_SLOTS
        if limit > own_limit:
            keys.add(f"limits.{name}")
    return sorted(keys)


def _mark(path: Path, text: str) -> Path:
    """The place counts too, since a command in the file runs whatever is beside it."""
    content = bytes(path.resolve()) + b"\0" + text.encode()
    return config_folder() / "trusted" / hashlib.sha256(content).hexdigest()
