"""The tools that agents use: for files, git history, commands and MCP servers."""
