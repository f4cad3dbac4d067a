"""The `wfe` command."""
