"""The options of `Engine.start` and `Engine.resume`."""

import asyncio
from typing import Annotated, Any, TypedDict

from pydantic import ConfigDict, NonNegativeInt, PositiveInt, SkipValidation, ValidationError

from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.models import NonEmpty, SettingsTable, violations


class StartOptions(TypedDict, total=False):
    meta: Any
    """`{name, description, …}`. A saved script has its own."""
    args: Any
    """Any JSON value. Leave it out for `undefined`."""
    parent: str | None
    """The caller's id, to which every child is attributed."""
    signal: asyncio.Event | None
    """Cancels the run when it is set."""
    subagent_provider: str | None
    model: str | None
    max_total_agents: int | None
    max_concurrent_agents: int | None
    """These two may lower the configured limits, and not raise them."""
    key: str | None
    """A second start with the same key gives the first run."""
    detach: bool
    """Lets an embedded run go on after its engine has closed, as a fleet's runs do."""


class Options(SettingsTable):
    """`StartOptions`, checked."""

    model_config = ConfigDict(arbitrary_types_allowed=True, strict=True)

    meta: Annotated[object, SkipValidation] = None
    args: Annotated[object, SkipValidation] = None
    parent: NonEmpty | None = None
    signal: asyncio.Event | None = None
    subagent_provider: NonEmpty | None = None
    model: NonEmpty | None = None
    max_total_agents: PositiveInt | None = None
    max_concurrent_agents: NonNegativeInt | None = None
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
