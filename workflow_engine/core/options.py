"""The options of a run, each declared once.

Python's keywords are these typed dictionaries. The command line's flags, the validation and the
JSON schemas of the HTTP API and the MCP tools all come from their annotations. This module loads
pydantic only to validate, because `wfe --help` imports it.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict
lazy import asyncio

lazy from pydantic import Field, TypeAdapter, ValidationError, with_config

from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.queues import POOL_NAME
lazy from workflow_engine.core.models import violations

Permission = Literal["write", "shell", "network", "host"]
"""A right that `--allow` adds to reading. `host` is `shell` without the sandbox."""

WebhookEvent = Literal["failed", "completed", "waiting"]

MAX_COUNT = 10**13  # Redis's Lua writes numbers with 14 digits


class Option:
    """Describes an option. It has a flag if `flag` is given, and `rules` are those of `Field`."""

    def __init__(self, description: str, flag: str | None = None, **rules: Any) -> None:
        self.description = description
        self.flag = flag
        self.rules = rules

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler.generate_schema(Annotated[source, Field(**self.rules)])

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return {"description": self.description} | handler(schema)


def _text(description: str, flag: str | None = None) -> Option:
    return Option(description, flag, min_length=1)


def _count(description: str, flag: str, least: int = 1) -> Option:
    return Option(description, flag, ge=least, le=MAX_COUNT)


# These three can also be set by a request to `wfe serve` or `wfe mcp`.
MetaOption = Annotated[
    Any, Option("Names the script, unless it begins with `export const meta`.", "--meta JSON")
]
ArgsOption = Annotated[Any, Option("The script's `args`, which is any JSON value.", "--args JSON")]
MaxTotalAgentsOption = Annotated[
    int | None, _count("The most calls that the run may make.", "--max-total-agents N")
]


class RunDefaults(TypedDict, total=False):
    """The options that the owner of a server can set for every run."""

    subagent_provider: Annotated[
        str | None, _text("Who runs the subagents: model, echo, …", "--provider NAME")
    ]
    model: Annotated[
        str | None, _text("For calls that name none: an alias, vendor:model or local.", "--model M")
    ]
    force_model: Annotated[str | None, _text("Send every call to this model.", "--force-model M")]
    workspace: Annotated[
        Annotated[str, _text("")] | Path | None,
        Option("A folder, a git URL[#REF], or none.", "--workspace W"),
    ]
    branch: Annotated[
        str | None, _text("Go on from this branch, and fast-forward it.", "--branch B")
    ]
    pr: Annotated[bool, Option("Open a pull request, or update the one that is open.", "--pr")]
    allow: Annotated[
        list[Permission] | None,
        Option("Beyond reading: any of write, shell, network and host.", "--allow RIGHTS"),
    ]
    pool: Annotated[
        str | None, Option("The workers that serve the calls.", "--pool NAME", pattern=POOL_NAME)
    ]
    budget: Annotated[int | None, _count("The most output tokens to spend.", "--budget TOKENS")]
    max_cost: Annotated[
        float | None, Option("The most US dollars to spend.", "--max-cost USD", gt=0, le=MAX_COUNT)
    ]
    max_concurrent_agents: Annotated[
        int | None, _count("The most calls at once.", "--max-concurrent-agents N", least=0)
    ]
    max_total_agents: MaxTotalAgentsOption
    cache: Annotated[
        bool, Option("Reuse earlier runs' answers whose inputs are unchanged.", "--cache")
    ]
    batch: Annotated[
        bool | None,
        Option("Use the vendor's batch API: half the price, and slow.", "--batch/--no-batch"),
    ]
    pause_after: Annotated[
        int | None, _count("Pause after N calls, and forecast the cost.", "--pause-after N")
    ]
    webhook: Annotated[
        str | None, Option("Post news to the workers' WFE_WEBHOOK_<NAME>.", "--webhook NAME")
    ]
    webhook_on: Annotated[
        list[WebhookEvent] | None,
        Option("Any of failed, waiting (the defaults) and completed.", "--webhook-on EVENTS"),
    ]


type _Signal = asyncio.Event | None  # Only a `type` statement puts its import off.


class StartOptions(RunDefaults, total=False):
    """The options of `Engine.start` and `Engine.resume`."""

    workspaces: Annotated[
        list[Annotated[str, _text("")] | Path] | None,
        Option("Run the script once in each of these, as a repeated `--workspace` does."),
    ]
    workspaces_file: Annotated[
        Path | None,
        Option("Run once in each repository of this list, one a line.", "--workspaces-file F"),
    ]
    meta: MetaOption
    args: ArgsOption
    dry_run: Annotated[bool, Option("Answer every call with a placeholder.", "--dry-run")]
    key: Annotated[
        str | None, _text("A second start with this key returns the first run.", "--key KEY")
    ]
    detach: Annotated[bool, Option("Leave the run going, and only print its id.", "--detach")]
    parent: Annotated[str | None, _text("The caller's id, to which every call is attributed.")]
    signal: Annotated[_Signal, Option("Cancels the run when it is set.")]
    file: Annotated[Path | None, Option("Where the script was read from.")]
    inputs: Annotated[list[Path], Option("Other files that may be edited before a resume.")]


def check_options(options: Mapping[str, object]) -> StartOptions:
    """Returns the options with their declared types, or refuses them."""
    try:
        return _validator().validate_python(options, extra="forbid")
    except ValidationError as error:
        raise invalid_argument(f"invalid options: {violations(error)}") from None


@cache
def _validator() -> TypeAdapter[StartOptions]:
    return TypeAdapter(with_config(arbitrary_types_allowed=True)(StartOptions))
