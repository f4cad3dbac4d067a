"""Providers that hand a call to a coding agent: Claude Code, Codex or DeepSeek Harness."""
