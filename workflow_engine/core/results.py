"""How a run stands, what it has spent, and how it ended."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from workflow_engine.core.errors import ErrorCode
from workflow_engine.core.models import JsonModel
from workflow_engine.core.workspaces import Changes

_MAX_AMOUNT = 10**9
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_SAVINGS = ("prompt_cache_saved_usd", "answer_cache_saved_usd", "batch_saved_usd")

StopReason = Literal["completed", "error", "cancelled"]

Status = Literal["queued", "running", "waiting", "paused", "stopping", "interrupted"] | StopReason
"""queued → running → stopping → the stop reason, or `interrupted` for an embedded run whose
process is gone. `stopping` has its outcome, and waits for calls or for its workspace. A running
run is `waiting` while only questions are open, and `paused` from a pause until its resume."""


class Usage(JsonModel):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    """These two are the parts of `input_tokens` that a vendor's cache was used for."""
    cost_usd: float | None = None
    """None where no price is known."""
    prompt_cache_saved_usd: float | None = None
    """What the vendor's cache saved, less what writing to it cost, so it can be negative."""
    answer_cache_saved_usd: float | None = None
    """What the answers that `--cache` reused had cost."""
    batch_saved_usd: float | None = None
    """How much more the same tokens would have cost outside a batch."""

    @classmethod
    def total(cls, usages: Iterable[Usage]) -> Usage:
        usages = list(usages)
        return cls(
            **{name: sum(getattr(usage, name) for usage in usages) for name in _COUNTS},
            **{name: _known_sum(usages, name) for name in ("cost_usd", *_SAVINGS)},
        )

    def bounded(self) -> Usage:
        """Returns counts that can be stored and summed, whatever a server or a plug-in reports."""
        cost = self.cost_usd
        return Usage(
            **{name: min(max(getattr(self, name), 0), _MAX_AMOUNT) for name in _COUNTS},
            **{
                name: saved
                for name in _SAVINGS
                if (saved := getattr(self, name)) and abs(saved) < _MAX_AMOUNT
            },
            cost_usd=min(cost, _MAX_AMOUNT) if cost is not None and cost >= 0 else None,
        )

    def scaled(self, factor: float) -> Usage:
        return Usage(
            **{name: round(getattr(self, name) * factor) for name in _COUNTS},
            cost_usd=self.cost_usd and self.cost_usd * factor,
        )

    def __add__(self, other: Usage) -> Usage:
        return self.total([self, other])

    def __str__(self) -> str:
        """Describes the usage, or returns an empty string if nothing was used."""
        if not (self.input_tokens or self.output_tokens):
            return ""
        cost = "" if self.cost_usd is None else f", ${self.cost_usd:,.4f}"
        return f"{self.input_tokens:,} tokens in, {self.output_tokens:,} out{cost}"


def _known_sum(usages: list[Usage], name: str) -> Any:
    amounts = [amount for usage in usages if (amount := getattr(usage, name)) is not None]
    return sum(amounts) if amounts else None


def exit_words(exit_code: int | None) -> str | None:
    """Describes the end of a `shell()`, or returns None unless it exited with an error."""
    return f"exited with {exit_code}" if exit_code else None


class Totals(JsonModel):
    run_id: str
    agents_started: int = 0
    agents_unstarted: int | None = None
    """How many of those the run stopped before any worker had begun them."""
    agents_failed: int = 0
    commands_failed: int | None = None
    """The `shell()` calls that exited with another code than 0."""
    items_dropped: int = 0
    items_skipped: int | None = None
    """The items that a null took out of a saved script's `pipeline()`, which is no failure."""
    usage: Usage = Field(default_factory=Usage)
    """What this run paid for: lost attempts count, and reused calls do not."""
    error: str | None = None
    error_code: ErrorCode | None = None
    changes: Changes | None = None
    """What it edited in a git workspace."""
    dry_run: bool | None = None
    repositories: int | None = None
    """How many it has, if it has a list of them. Each is one of its calls, and a run of its own."""
    repositories_failed: int | None = None
    """Those that did not complete, or whose branch or pull request has a problem."""

    def repository_problems(self) -> list[str]:
        """Returns phrases such as `2 of 20 repositories failed`."""
        failed = self.repositories_failed or 0
        tallies = [(failed, "failed"), (self.agents_failed - failed, "completed in part")]
        return [f"{n:,} of {self.repositories:,} repositories {what}" for n, what in tallies if n]


class RunResult(Totals):
    stop_reason: StopReason
    value: Any = None

    def to_json(self) -> dict[str, Any]:
        # The value is JSON already, and may hold what pydantic refuses: half a surrogate pair.
        totals = self.model_dump(mode="json", exclude_none=True, exclude={"value"})
        return totals | {"value": self.value}


class Question(JsonModel):
    """What a script's `ask()` waits to be told."""

    seq: int
    question: str
    answer_schema: dict[str, Any] | bool | None = Field(None, alias="schema")


class Forecast(JsonModel):
    """What the calls asked for so far would use in all, at the rate of those that have ended."""

    calls: int
    usage: Usage


class CallCounts(JsonModel):
    done: int = 0
    running: int = 0
    queued: int = 0
    """The calls that wait for a slot, a worker or a limit."""

    def __str__(self) -> str:
        return f"{self.done:,} done, {self.running:,} running, {self.queued:,} queued"


class RunSummary(Totals):
    name: str
    status: Status
    started_at: int
    """Milliseconds since the epoch, on Redis's clock, like every time here."""
    ended_at: int | None = None
    counts: CallCounts = Field(default_factory=CallCounts)
    problems: list[str] = []
    """What has gone wrong without stopping the run, such as `2 calls failed`."""
    parent: str | None = None
    resumed_from: str | None = None
    successor: str | None = None
    """The newest run that resumed this one."""
    holdup: str | None = None
    """Why the run is not moving, if it is not."""
    questions: list[Question] = []
    """The first hundred that are open."""
    forecast: Forecast | None = None
    """Set while `--pause-after` holds the run."""

    @property
    def settled(self) -> bool:
        return self.ended_at is not None
