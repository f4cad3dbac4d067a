"""The options of `Engine.start` and `Engine.resume`."""

import asyncio
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, TypedDict

from pydantic import ConfigDict, Field, SkipValidation, ValidationError

from workflow_engine.core.calls import Permission
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.limits import Count, CountOrZero
from workflow_engine.core.models import NonEmpty, SettingsTable, violations
from workflow_engine.core.queues import POOL_NAME


class RunDefaults(TypedDict, total=False):
    """The options that a server's owner sets for every run."""

    subagent_provider: str | None
    model: str | None
    """For calls that name none."""
    force_model: str | None
    """For every call."""
    workspace: str | PathLike[str] | None
    """A folder, a git URL with an optional #REF, or "none"."""
    branch: str | None
    allow: Collection[Permission] | None
    pool: str | None
    budget: int | None
    """In output tokens."""
    max_cost: float | None
    """In US dollars."""


class StartOptions(RunDefaults, total=False):
    meta: Any
    """`{name, description, …}`. A saved script has its own."""
    args: Any
    """Any JSON value. Leave it out for `undefined`."""
    parent: str | None
    """The caller's id, to which every child is attributed."""
    signal: asyncio.Event | None
    """Cancels the run when it is set."""
    dry_run: bool
    file: str | PathLike[str] | None
    """Where the script was read from, for errors and to find the workflows beside it."""
    inputs: Collection[PathLike[str]]
    """Other files, such as that of the args, that may be edited before a resume."""
    max_total_agents: int | None
    max_concurrent_agents: int | None
    """These two may lower the configured limits, and not raise them."""
    key: str | None
    """A second start with the same key gives the first run."""
    detach: bool
    """Lets an embedded run go on after its engine has closed, as a fleet's runs do."""


class Options(SettingsTable):
    """`StartOptions`, checked."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    meta: Annotated[object, SkipValidation] = None
    args: Annotated[object, SkipValidation] = None
    parent: NonEmpty | None = None
    signal: asyncio.Event | None = None
    subagent_provider: NonEmpty | None = None
    model: NonEmpty | None = None
    force_model: NonEmpty | None = None
    workspace: NonEmpty | Path | None = None
    branch: NonEmpty | None = None
    allow: set[Permission] | None = None
    pool: Annotated[str, Field(pattern=POOL_NAME)] | None = None
    budget: Count | None = None
    max_cost: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    dry_run: bool = False
    file: Path | None = None
    inputs: list[Path] = []
    max_total_agents: Count | None = None
    max_concurrent_agents: CountOrZero | None = None
    key: NonEmpty | None = None
    detach: bool = False

    @property
    def has_args(self) -> bool:
        return "args" in self.model_fields_set


def check_options(options: StartOptions) -> Options:
    try:
        return Options.model_validate(options)
    except ValidationError as error:
        raise invalid_argument(f"invalid options: {violations(error)}") from None
