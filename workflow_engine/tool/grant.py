"""What the tools' owner grants to every run, and no model can widen."""

from collections.abc import Collection
from os import PathLike
from typing import TypedDict

from workflow_engine.client.options import StartOptions
from workflow_engine.core.calls import Right
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.runs import Terms

_CAPS = {"max_total_agents", "max_concurrent_agents"}


class Grant(TypedDict, total=False):
    """As in `Engine.start`. The caps are the engine's own limits."""

    subagent_provider: str | None
    model: str | None
    force_model: str | None
    workspace: str | PathLike[str] | None
    branch: str | None
    allow: Collection[Right] | None
    pool: str | None
    budget: int | None
    max_cost: float | None


def resume_options(run_id: str, earlier: Terms, granted: Terms) -> StartOptions:
    """A resume inherits every term that is not given anew. So this gives the granted ones, and
    refuses a run that would still inherit more than they are."""
    if excess := _excess(earlier, granted):
        raise invalid_argument(
            f"run {run_id} was started with what these tools do not grant ({', '.join(excess)}); "
            f"start afresh with `workflow`, or ask the user to run `wfe resume {run_id}`"
        )
    return StartOptions(
        subagent_provider=granted.provider,
        model=granted.model,
        force_model=granted.force_model,
        pool=granted.pool,
        budget=granted.budget,
        max_cost=granted.max_cost,
        max_total_agents=granted.limits.max_total_agents,
        max_concurrent_agents=granted.limits.max_concurrent_agents,
    )


def _excess(earlier: Terms, granted: Terms) -> list[str]:
    excess = [f"the {right} right" for right in earlier.rights if right not in granted.rights]
    if earlier.workspace and _place(earlier) != _place(granted):
        excess.append("another workspace or branch")
    excess += [
        f"its own {name}"
        for name in ("provider", "model", "force_model")
        if getattr(earlier, name) and not getattr(granted, name)
    ]
    return excess + [
        f"a higher {name}"
        for name, most in granted.limits
        if name not in _CAPS and getattr(earlier.limits, name) > most
    ]


def _place(terms: Terms) -> object:
    return terms.workspace and terms.workspace.model_dump(exclude={"base", "writable"})
