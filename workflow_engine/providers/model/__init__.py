"""The `model` provider: subagents that are a model and its tools, run by pydantic-ai."""
