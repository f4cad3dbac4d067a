"""The tools for models, served over MCP."""
