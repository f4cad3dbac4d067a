"""What is stored with a run at its start, and never changes."""

import re
import secrets
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import msgspec
from pydantic import ConfigDict, ValidationError

from workflow_engine.core.agent_types import AgentType
from workflow_engine.core.calls import Call, with_implied
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.limits import Limits
from workflow_engine.core.models import JsonModel, NonEmpty, violations
from workflow_engine.core.options import Permission, WebhookEvent
from workflow_engine.core.queues import DEFAULT_POOL
from workflow_engine.core.repositories import Repository
from workflow_engine.core.workspaces import Workspace

# Only a string with a constraint is checked for half a surrogate pair, which cannot be stored.
_STRICT = ConfigDict(extra="forbid", str_min_length=0)

_NO_TYPE = AgentType()

VERBATIM = "="
"""Starts a Claude model's name that a call gave with its vendor, so that nothing stands in."""

SCRIPT_RULES = 2
"""The `ScriptBundle.rules` of new runs."""


class Phase(JsonModel):
    model_config = _STRICT

    title: NonEmpty
    detail: str | None = None
    provider: str | None = None
    model: str | None = None


class Meta(JsonModel):
    model_config = _STRICT

    name: NonEmpty
    description: NonEmpty
    when_to_use: str | None = None
    phases: list[Phase] | None = None


def validate_meta(value: object) -> Meta:
    try:
        return Meta.model_validate(value)
    except ValidationError as error:
        raise WorkflowError(ErrorCode.META_INVALID, f"invalid meta: {violations(error)}") from None


def read_meta(header: object) -> tuple[Meta, list[str]]:
    """Reads a saved script's header as Claude Code does, and also returns the parts ignored."""
    if not isinstance(header, dict):
        return validate_meta(header), []
    ignored: list[str] = []
    kept = _texts_of(header, ("name", "description", "whenToUse"), "meta", ignored)
    if isinstance(phases := header.get("phases"), list):
        ignored.remove("meta.phases")
        kept["phases"] = []
        for index, phase in enumerate(phases):
            given = phase if isinstance(phase, dict) else {"title": phase}
            read = _texts_of(given, Phase.model_fields, f"meta.phases[{index}]", ignored)
            kept["phases"] += [read] if "title" in read else []
    return validate_meta(kept), ignored


def _texts_of(
    given: dict[str, Any], keys: Container[str], path: str, ignored: list[str]
) -> dict[str, Any]:
    """Returns the texts under `keys`, and adds the paths of all other values to `ignored`."""
    present = {key: value for key, value in given.items() if value not in (None, "")}
    kept = {key: value for key, value in present.items() if key in keys and isinstance(value, str)}
    ignored += [f"{path}.{key}" for key in present if key not in kept]
    return kept


class Script(JsonModel):
    text: str
    file: str
    """The name that errors use for it."""


class ScriptBundle(JsonModel, frozen=True):
    """A run's script, with its args and the workflows that it can call."""

    meta: Meta
    script: Script
    workflows: dict[str, Script] = {}
    """What `workflow()` can reach, by name or by `scriptPath`."""
    args: str | None = None
    """JSON text. None gives the script `undefined`."""
    seed: int
    clock: int | None = None
    """The script's first reading of the time, if it is that of an earlier run."""
    rules: int = 1
    """The version of the script's semantics, which a run keeps so that no replay changes."""
    may_repeat_edits: bool = False
    """Whether a resume was forced."""

    @property
    def texts(self) -> list[str]:
        return [script.text for script in (self.script, *self.workflows.values())]


class RunConfig(JsonModel, frozen=True):
    """The settings that every call of a run is made under. They hold no endpoints or keys."""

    provider: str | None = None
    model: str | None = None
    force_model: str | None = None
    """Where these three are None, each worker's own setting holds."""
    parent: str | None = None
    pool: str = DEFAULT_POOL
    limits: Limits
    budget: int | None = None
    max_cost: float | None = None
    pause_after: int | None = None
    webhook: str | None = None
    """The webhook's name. Its URL is the workers' own setting."""
    webhook_on: list[WebhookEvent] = ["failed", "waiting"]
    dry_run: bool = False
    cache: bool = False
    """Whether its calls reuse, and keep, answers whose inputs have not changed."""
    batch: bool = False
    """Whether its model requests go through the vendors' batch APIs."""
    pr: bool = False
    """Whether its branch gets a pull request."""
    start_ref: str | None = None
    """The ref that its git workspace started from, at which a pull request aims."""
    rights: list[Permission] = []
    workspace: Workspace | None = None
    first_started: float | None = None
    """When the first run of its chain of resumes started, in seconds on the client's clock."""
    repositories: list[Repository] = []
    """Those of a parent, which has no workspace of its own and starts a child in each."""
    branch: str | None = None
    """A parent's `--branch`."""
    inputs: list[str] = []
    """Files in a folder workspace, such as the script, that may change before a resume."""
    agent_types: dict[str, AgentType] = {}
    may_call_agent: bool = True
    """False if no script has the word `agent`, in which case the run needs no model."""

    @property
    def may_shell(self) -> bool:
        """Returns whether the script may call `shell()`. A dry run always may."""
        return "shell" in self.rights or self.dry_run

    @property
    def runs_commands(self) -> bool:
        """Returns whether `shell()` is real. A dry run's is if it has a checkout to throw away."""
        return not self.dry_run or self.workspace is not None

    def for_repository(self, repository: Repository) -> RunConfig:
        """Returns a parent's config as that of a run in one of its repositories."""
        place = {"workspace": repository.workspace, "start_ref": repository.start_ref}
        return self.model_copy(update=place | {"repositories": [], "branch": None})

    def agent_type_of(self, call: Call) -> AgentType | None:
        """Returns the call's agent type, or None if it names one that does not exist."""
        found = self.agent_types.get(call.agent_type) if call.agent_type else _NO_TYPE
        denied = [*(call.disallowed_tools or ()), *(["Bash"] if call.bash_command_clamp else ())]
        return found.without(denied) if found and denied else found

    def model_asked_by(self, call: Call) -> str | None:
        """Returns the model that a call or its type names, "" if neither does, or None for
        `shell()` and `ask()`.
        """
        named = call.model or (self.agent_type_of(call) or _NO_TYPE).model
        if call.provider and (call.model or "").startswith("claude-"):
            named = f"{VERBATIM}{named}"
        return (named or "") if call.kind == "agent" else None

    def rights_of(self, call: Call) -> frozenset[Permission]:
        rights = (self.agent_type_of(call) or _NO_TYPE).narrow(self.rights)
        return rights if call.allow is None else rights.intersection(with_implied(call.allow))

    def with_defaults(self, call: Call) -> Call:
        """Returns the call with the options that it leaves to its agent type or the limits."""
        agent_type = self.agent_type_of(call) or _NO_TYPE
        return msgspec.structs.replace(
            call,
            effort=call.effort or agent_type.effort,
            isolation=call.isolation or agent_type.isolation,
            max_turns=call.max_turns or agent_type.max_turns or self.limits.max_turns,
        )


@dataclass(frozen=True)
class RunSpec:
    """All that is stored with a run at its start. `client.spec.build_spec` makes one."""

    bundle: ScriptBundle
    config: RunConfig

    def at(self, clock: int) -> RunSpec:
        """Returns a copy whose script first reads this time."""
        return RunSpec(self.bundle.model_copy(update={"clock": clock}), self.config)

    def for_child(self, parent_id: str, repository: Repository) -> RunSpec:
        """Returns a parent's spec as a child's. Only the parent forecasts, and posts its end."""
        events = [event for event in self.config.webhook_on if event == "waiting"]
        own = {"parent": parent_id, "pause_after": None, "webhook_on": events}
        return RunSpec(self.bundle, self.config.for_repository(repository).model_copy(update=own))

    def for_fire(
        self, time: int, seed: int, workspace: Workspace | None, webhook: str | None
    ) -> RunSpec:
        """Returns a copy for one run of a schedule, which itself reports the fires that fail."""
        events = [event for event in self.config.webhook_on if event != "failed"]
        return RunSpec(
            self.bundle.model_copy(update={"clock": time, "seed": seed}),
            self.config.model_copy(
                update={
                    "workspace": workspace,
                    "first_started": time / 1000,
                    "webhook": webhook,
                    "webhook_on": events,
                }
            ),
        )


def new_id() -> str:
    """Returns a random id for a run or a worker, for example."""
    return secrets.token_hex(8)


def check_run_id(run_id: str) -> str:
    """Refuses text that is not a run's id, since ids become part of Redis keys."""
    if not re.fullmatch(r"[0-9a-f]{16}", run_id):
        raise run_not_found(run_id)
    return run_id


def run_not_found(run_id: str) -> WorkflowError:
    message = f"there is no run {run_id!r} here; `wfe list` shows the runs there are"
    return WorkflowError(ErrorCode.RUN_NOT_FOUND, message)
