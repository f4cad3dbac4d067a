"""Tells configuration from scratch space in the folders where agents' programs keep both."""

AGENT_FOLDERS = (".claude", ".agents", ".wfe")
CONFIGURATION_NAMES = (
    *("settings.json", "settings.local.json", "mcp.json", "launch.json", "hooks.json"),
    *("hooks", "agents", "commands", "skills", "workflows", "plugins", "rules", "output-styles"),
    *("scripts", "helpers", "bin", "worktrees", "CLAUDE.md"),
)
_FOLDED_NAMES = {name.casefold() for name in CONFIGURATION_NAMES}
_SCRIPT_SUFFIXES = (".sh", ".py", ".js", ".mjs", ".cjs", ".ts")  # A hook may run these.


def is_configuration(entry: str) -> bool:
    """Returns whether an entry directly inside one of `AGENT_FOLDERS` is not scratch space."""
    return entry.casefold() in _FOLDED_NAMES or entry.casefold().endswith(_SCRIPT_SUFFIXES)
