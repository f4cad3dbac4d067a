"""What goes into the transitions and comes out of them."""

from datetime import UTC, datetime
from enum import IntEnum
from typing import Literal, Self

from pydantic import model_validator

from workflow_engine.core.calls import Call
from workflow_engine.core.errors import ErrorCode
from workflow_engine.core.models import JsonModel
from workflow_engine.core.queues import unserved
from workflow_engine.core.results import CallCounts, Forecast, Question, RunSummary, StopReason
from workflow_engine.core.values import well_formed
from workflow_engine.store import codec
from workflow_engine.store.codec import Record
from workflow_engine.store.entries import CallResult

SCRIPT_JOB = 0


class FolderState(JsonModel):
    """A folder workspace as the run last left it."""

    fingerprint: str
    time: int = 0


class RunRecord(RunSummary):
    """The part of a run that changes."""

    pool: str
    stop_reason: StopReason | None = None
    length: int
    """The number of entries in the ledger."""
    notes: int
    open: int
    """The number of calls that have not ended."""
    worker: str | None = None
    """The last to claim its script."""
    running: int = 0
    moved_at: int | None = None
    is_abandoned: bool = False
    """Whether every worker of the fleet has fallen silent."""
    agent_queues: dict[str, object]
    head: str | None = None
    folder: FolderState | None = None
    digest: str | None = None
    """A hash of the script and args, if the run has a key."""

    resumed_by: dict[str, int] = {}
    """When each run that resumed this one started."""
    unserved: list[str] = []
    wake_at: int | None = None
    asking: int = 0
    question_calls: list[str] = []
    is_forecast: bool = False
    calls_ended: int = 0
    calls_until_pause: int | None = None
    max_concurrent: int = 0
    is_budget_spent: bool = False
    going: dict[str, int] = {}
    """The seq of each child that has not ended, by its id."""

    @model_validator(mode="after")
    def _explain(self) -> Self:
        self.questions = [
            Question(seq=call.seq, question=call.prompt, schema=call.schema)
            for call in (codec.decode(text.encode(), Call) for text in self.question_calls)
        ]
        if self.status == "paused" and self.is_forecast:
            calls = self.calls_ended + self.open - self.asking
            calls += self.repositories - self.agents_started if self.repositories else 0
            self.forecast = Forecast(calls=calls, usage=self.usage.scaled(calls / self.calls_ended))
        self.holdup = self._holdup()
        return self

    def _holdup(self) -> str | None:
        if self.status == "paused":
            return f"it is paused{self._forecast_words()}; `wfe resume {self.run_id}` goes on"
        if self.is_abandoned and self.status != "waiting":
            return "no worker is answering, so its jobs wait; start `wfe worker`"
        if self.unserved:
            return "; ".join(map(unserved, sorted(self.unserved)))
        if self.status == "waiting":
            seq = self.questions[0].seq
            return f"question {seq} needs an answer: `wfe answer {self.run_id} {seq} ANSWER`"
        if self.wake_at and not self.holdup:
            due = datetime.fromtimestamp(self.wake_at / 1000, UTC)
            return f"its script is sleeping until {due:%Y-%m-%d %H:%M:%S} UTC"
        return self.holdup

    def _forecast_words(self) -> str:
        if not self.forecast:
            return ""
        rate = f" after {self.calls_ended:,} of the {self.forecast.calls:,} calls asked for so far"
        usage = str(self.forecast.usage)
        return f"{rate}, which at this rate will take {usage} in all" if usage else rate

    @model_validator(mode="after")
    def _sum_up(self) -> Self:
        running = 0 if self.is_abandoned else self.running
        done = self.agents_started - self.open - (self.agents_unstarted or 0)
        queued = self.open - running - self.asking
        if self.repositories:  # Its calls are its children.
            running = self.open
            queued = 0 if self.stop_reason else self.repositories - self.agents_started
        self.counts = CallCounts(done=done, running=running, queued=queued)
        self.successor = max(self.resumed_by, key=self.resumed_by.__getitem__, default=None)
        tallies = [
            (self.agents_failed, "call", "failed"),
            (self.commands_failed, "command", "exited with an error"),
            (self.items_dropped, "item", "dropped"),
        ]
        self.problems = [f"{n:,} {noun}{'s' * (n > 1)} {what}" for n, noun, what in tallies if n]
        if self.repositories:
            self.problems = self.repository_problems()
        if self.changes and self.changes.problem:
            self.problems.append(self.changes.problem)
        return self

    def summary(self) -> RunSummary:
        return RunSummary.model_validate(vars(self))


class OpenJob(Record, kw_only=True):
    """What a reader needs of a call that has not ended."""

    seq: int
    state: str
    label: str = ""
    phase: str | None = None


class Claim(Record, kw_only=True):
    """A worker's hold on a job. Each write checks the token, so a late writer is dropped."""

    run_id: str
    seq: int
    token: str
    worker_id: str
    worker: str


class RunOutcome(Record, kw_only=True):
    stop_reason: StopReason
    value: str | None = None
    error: str | None = None
    error_code: ErrorCode | None = None
    drain: bool = False
    """Whether calls that are running may finish, since they are paid for."""
    is_orphaned: bool = False
    """Whether nobody is left to publish the run's branch."""

    @classmethod
    def cancelled(cls, reason: str) -> Self:
        error = well_formed(f"workflow run cancelled: {reason}")
        return cls(stop_reason="cancelled", error=error, error_code=ErrorCode.CANCELLED)


class UnfinishedCall(Record, kw_only=True):
    """A call of an earlier run whose journal a resumed run can go on from."""

    run_id: str
    seq: int
    turns: int
    head: str | None = None


class OpenQuestion(Record, kw_only=True):
    timeout_ms: int | None = None


class ScheduleCall(Record, kw_only=True, tag="call"):
    """A call to record, and either to dispatch or to answer with an old result."""

    seq: int
    label: str
    phase: str | None = None
    call: str
    digest: str
    queue: str
    model: str | None = None
    """The model that it names, "" for the run's, or None for `shell()`."""
    ends_reuse: bool = False
    may_act: bool = False
    question: OpenQuestion | None = None
    """Set if a person, and no worker, is to answer it."""
    continues: UnfinishedCall | None = None
    reused: CallResult | None = None


class ChildStart(Record, kw_only=True):
    """The call of a parent that a new run stands for, and the claim on that parent."""

    claim: Claim
    call: ScheduleCall


class Note(Record, kw_only=True):
    ordinal: int
    entry: dict[str, str]


class Cursor(Record, kw_only=True):
    """The last ledger entry that a reader saw."""

    position: int
    time: int


class CommitBase(Cursor, kw_only=True):
    """How much of the run the driver had seen when it made a commit."""

    calls: int
    notes: int
    items_skipped: int = 0
    """The script's count so far, which a replay arrives at again."""


class Reservation(Record, kw_only=True):
    tokens: int
    input_cost: float
    token_cost: float
    is_only_check: bool = False
    """Asks whether anything is left, and takes none of it."""


class Parking(Record, kw_only=True):
    """Why a job gives up its worker, and what wakes it: a time, or room in the budget."""

    holdup: str
    wait_ms: int | None = None
    wants: Reservation | None = None
    prefix: str | None = None
    """The shared prefix whose caching wakes it before its time."""
    batch_request: str | None = None
    """The request in a vendor's batch whose result wakes it."""
    elapsed_ms: int = 0
    """How much of the call's deadline is used."""


RequestCost = Literal["known", "unknown"]
"""A request whose cost is unknown is charged its whole reservation."""


class Unfitness(IntEnum):
    """Why a worker would rather that another took a job. The job goes to the least unfit."""

    FAILED_AT_A_LIKE_JOB = 1
    CANNOT_DO_IT = 2


class RateLimit(Record, kw_only=True):
    """A model's limits across the fleet. 0 is none."""

    id: str
    max_concurrent: int
    gap_ms: float


class TaskEvent(Record, kw_only=True):
    """What became of a Celery task."""

    id: str
    event: Literal["succeeded", "failed", "revoked", "retried"]
    cause: str | None = None


class TranscriptStep(Record, kw_only=True):
    """A step of a call's transcript."""

    role: str
    text: str


RunPart = Literal["run", "calls", "digests", "jobs", "transcripts"]
