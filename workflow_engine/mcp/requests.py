"""What a model may ask for. Docstrings and descriptions here are what it reads."""

import json
from typing import Annotated, Self

from pydantic import (
    ConfigDict,
    NonNegativeInt,
    PositiveInt,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from workflow_engine.core.models import JsonModel, NonEmpty
from workflow_engine.core.options import ArgsOption, MaxTotalAgentsOption, MetaOption, StartOptions

# The engine checks these two. Their types are spelled out, or hosts send them as strings.
_ARGS = {
    "anyOf": [
        {"type": "object"},
        {"type": "array", "items": {}},
        *({"type": kind} for kind in ("string", "number", "boolean", "null")),
    ]
}
_META = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "description": {"type": "string"}},
    "required": ["name", "description"],
}


class ToolInput(JsonModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class _Launch(ToolInput):
    args: Annotated[ArgsOption, WithJsonSchema(_ARGS)] = None
    """The script's `args`: the value itself, not a string of JSON."""
    max_total_agents: MaxTotalAgentsOption = None
    """Lowers the cap on this run's calls."""

    @field_validator("args")
    @classmethod
    def _is_not_encoded_twice(cls, args: object) -> object:
        if isinstance(args, str) and args.lstrip().startswith(("{", "[")):
            try:
                json.loads(args)
            except ValueError, RecursionError:
                return args
            raise ValueError(
                "is a string that holds JSON, so the script would get text; pass the object or "
                'array itself, as in "args": {"files": ["a.py"]}'
            )
        return args

    def options(self) -> StartOptions:
        options = StartOptions()
        if "args" in self.model_fields_set:
            options["args"] = self.args
        if self.max_total_agents:
            options["max_total_agents"] = self.max_total_agents
        return options


class WorkflowInput(_Launch):
    meta: Annotated[MetaOption, WithJsonSchema(_META)] = None
    script: str | None = None
    """JavaScript text."""
    name: NonEmpty | None = None
    """A saved workflow, in place of `meta` and `script`."""

    @model_validator(mode="after")
    def _has_one_script(self) -> Self:
        if (self.script is None) == (self.name is None):
            raise ValueError("give either `meta` and `script`, or the `name` of a saved workflow")
        return self


class StartInput(WorkflowInput):
    """Start a workflow in the background, and get its runId at once. It takes what `workflow`
    takes. Follow it with workflow_status and workflow_result."""


class RalphInput(ToolInput):
    """Give one objective to a fresh agent, round after round, with the workspace as its memory.
    For long work that can be done in steps. Agents have the rights that `workflow` states. The
    result is {status: complete | blocked | budget-limited, rounds, report}."""

    objective: NonEmpty
    """All that an agent needs to know, and how to check that the work is done."""
    max_rounds: PositiveInt | None = None
    background: bool = False
    """Get the runId at once, instead of waiting."""

    def as_workflow(self) -> WorkflowInput:
        args = self.model_dump(exclude={"background"}, exclude_none=True)
        return WorkflowInput(name="ralph", args=args)


class ResumeInput(_Launch):
    """Start a new run from one that has ended, and wait for its result. Finished calls with the
    same prompt and options are reused, and not paid for again. It keeps the old script and args
    unless you give new ones. A paused run goes on under its own runId."""

    run_id: str
    script: str | None = None
    """The whole edited script."""
    force: bool = False
    """Go on although the workspace's folder has changed, or an edit would be made again."""
    background: bool = False
    """Get the runId at once, instead of waiting."""


class StatusInput(ToolInput):
    """See how a run stands: its counts, usage, running calls and failures. With no runId, list
    the latest runs that these tools started here, in earlier conversations too."""

    run_id: str | None = None


class ResultInput(ToolInput):
    """Fetch a run's result. A long one comes in pages, which join into its JSON text."""

    run_id: str
    offset: NonNegativeInt = 0
    """The nextOffset of the page before."""
    wait: bool = False
    """Wait for the run to end. If the reply has no result yet, call again."""


class CancelInput(ToolInput):
    """Cancel a run. Its finished calls are kept for workflow_resume."""

    run_id: str


class PauseInput(ToolInput):
    """Pause a run. Its calls stop at their next turn, and workflow_resume lets them go on."""

    run_id: str


REQUESTS: dict[str, type[ToolInput]] = {
    "workflow": WorkflowInput,
    "ralph": RalphInput,
    "workflow_start": StartInput,
    "workflow_status": StatusInput,
    "workflow_result": ResultInput,
    "workflow_resume": ResumeInput,
    "workflow_pause": PauseInput,
    "workflow_cancel": CancelInput,
}
