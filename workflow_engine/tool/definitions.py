"""The tools as a model is shown them."""

from dataclasses import dataclass
from pathlib import Path
from string import Template
from textwrap import shorten
from typing import Any

from workflow_engine.client.catalog import Catalog
from workflow_engine.core.runs import Terms
from workflow_engine.tool.requests import REQUESTS, Result, Status, Workflow

_GUIDE = Path(__file__).with_name("guide.md")
_LONGEST_SUMMARY = 400


@dataclass(frozen=True)
class Definition:
    name: str
    description: str
    input_schema: dict[str, Any]
    is_read_only: bool


def define(means: str, catalog: Catalog) -> list[Definition]:
    guide = Template(_GUIDE.read_text()).safe_substitute(means=means)
    definitions = []
    for name, request in REQUESTS.items():
        schema = request.model_json_schema()
        description = " ".join(schema.pop("description", "").split()) or guide
        if request is Workflow:  # Not in the guide, which some hosts cut at 2,048 characters.
            schema["properties"]["name"]["description"] += f" There are:\n{_saved(catalog)}"
        definitions.append(Definition(name, description, schema, request in (Status, Result)))
    return definitions


def means_of(terms: Terms) -> str:
    """Where agents work, what they may do there, and what a run may spend."""
    place = f"work in {terms.workspace.address}" if terms.workspace else "have no workspace"
    rights = ", ".join([*["read"] * bool(terms.workspace), *terms.rights]) or "none"
    caps = [
        f"{terms.limits.max_total_agents:,} calls",
        terms.budget and f"{terms.budget:,} output tokens",
        terms.max_cost and f"${terms.max_cost:g}",
    ]
    most = ", ".join(cap for cap in caps if isinstance(cap, str))
    return f"Agents here {place}. Their rights: {rights}. A run's limits: {most}."


def _saved(catalog: Catalog) -> str:
    return "\n".join(
        shorten(f"- {name}: {meta.description} {meta.when_to_use or ''}", _LONGEST_SUMMARY)
        for name, path in catalog.workflows.items()
        if (meta := catalog.meta_of(path)) and meta.name == name
    )
