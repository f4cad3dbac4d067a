"""What an `[mcp.*]` table takes from the worker's environment."""

import os

from workflow_engine.core.mcp_settings import McpServer


def server_variables(table: McpServer) -> dict[str, str]:
    return {name: os.environ[name] for name in table.pass_env if name in os.environ} | table.env


def bearer_token(table: McpServer) -> str | None:
    if table.api_key_env is None:
        return None
    if token := os.environ.get(table.api_key_env):
        return token
    raise LookupError(f"{table.api_key_env} is not set")
