"""The tools as a model is shown them."""

from dataclasses import dataclass
from pathlib import Path
from string import Template
from textwrap import shorten
from typing import Any

from workflow_engine.client.catalog import Catalog
from workflow_engine.core.runs import RunConfig
from workflow_engine.mcp.requests import REQUESTS, ResultInput, StatusInput, WorkflowInput

_GUIDE = Path(__file__).with_name("guide.md")
_MAX_SUMMARY_LENGTH = 400


@dataclass(frozen=True)
class Definition:
    name: str
    description: str
    input_schema: dict[str, Any]
    is_read_only: bool


def define(config_text: str, catalog: Catalog) -> list[Definition]:
    guide = Template(_GUIDE.read_text()).safe_substitute(config_text=config_text)
    definitions = []
    for name, request in REQUESTS.items():
        schema = request.model_json_schema()
        description = " ".join(schema.pop("description", "").split()) or guide
        if request is WorkflowInput:  # Not in the guide, which some hosts cut at 2,048 characters.
            schema["properties"]["name"]["description"] += f" There are:\n{_saved(catalog)}"
        definitions.append(
            Definition(name, description, schema, request in (StatusInput, ResultInput))
        )
    return definitions


def describe_config(config: RunConfig) -> str:
    """Describes where agents work, what they may do there, and what a run may spend."""
    place = f"work in {config.workspace.address}" if config.workspace else "have no workspace"
    rights = ", ".join([*["read"] * bool(config.workspace), *config.rights]) or "none"
    caps = [
        f"{config.limits.max_total_agents:,} calls",
        config.budget and f"{config.budget:,} output tokens",
        config.max_cost and f"${config.max_cost:g}",
    ]
    limit = ", ".join(cap for cap in caps if isinstance(cap, str))
    return f"Agents here {place}. Their rights: {rights}. A run's limits: {limit}."


def _saved(catalog: Catalog) -> str:
    return "\n".join(
        shorten(f"- {name}: {meta.description} {meta.when_to_use or ''}", _MAX_SUMMARY_LENGTH)
        for name, path in catalog.workflows.items()
        if (meta := catalog.meta_of(path)) and meta.name == name.rpartition(":")[2]
    )
