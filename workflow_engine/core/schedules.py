"""A schedule, and the rules by which its fires start, wait or are skipped."""

import re
from itertools import islice
from typing import Literal

from workflow_engine.core.errors import WorkflowError, invalid_argument
from workflow_engine.core.models import JsonModel
from workflow_engine.core.results import RunSummary
from workflow_engine.core.timing import Timing, latest
from workflow_engine.core.webhooks import seconds_until_retry
from workflow_engine.core.workspaces import Workspace

Overlap = Literal["skip", "queue", "replace", "allow"]
"""What a fire does while the run of an earlier one is going."""

FIRES_KEPT = 50
_TIMES_SHOWN = 5
_WATCH_MS = 1000
_MAX_REASON_LENGTH = 1000


class Occurrence(JsonModel):
    id: str
    time: int
    """When it was due or triggered, which is its script's first `Date.now()`."""
    cause: Literal["due", "catch-up", "trigger"]
    status: Literal["waiting", "skipped", "running", "completed", "failed", "cancelled"] = "waiting"
    """waiting → skipped, failed or running → completed, failed or cancelled."""
    run_id: str | None = None
    reason: str | None = None
    """Why it was skipped, failed or was cancelled."""
    held_up_by: str | None = None
    """The run that was still going, if this is the first fire to be skipped for it."""
    pull_request: str | None = None
    """The address of the pull request for its run's edits."""
    webhook: str | None = None
    """What came of the last try at reporting it."""
    webhook_tries: int | None = None
    webhook_due: int | None = None
    """When the next try is, if there is to be one."""

    @property
    def is_news(self) -> bool:
        """Returns whether its schedule's webhook should hear of it."""
        return self.status == "failed" or self.held_up_by is not None

    def skip(self, reason: str) -> None:
        self.status, self.reason = "skipped", reason

    def fail(self, reason: str) -> None:
        self.status, self.reason = "failed", reason[:_MAX_REASON_LENGTH]

    def note_report(self, problem: str | None, now: int) -> None:
        tries = self.webhook_tries or 0
        seconds = seconds_until_retry(tries) if problem else None
        self.webhook = f"not delivered: {problem}" if problem else "delivered"
        self.webhook_tries = tries + 1
        self.webhook_due = seconds and now + seconds * 1000

    def follow(self, run: RunSummary) -> None:
        """Takes on its run's outcome. Trouble with its branch or pull request is a failure."""
        self.pull_request = run.changes.pull_request if run.changes else None
        if run.status == "cancelled":
            self.status, self.reason = "cancelled", run.error
        elif run.settled and (problem := run.error or (run.changes and run.changes.problem)):
            self.fail(problem)
        elif run.settled and run.repositories_failed:
            self.fail(f"{run.repository_problems()[0]}; `wfe show {run.run_id}` lists them")
        elif run.settled:
            self.status = "completed"


class ScheduleSummary(JsonModel):
    name: str
    workflow: str
    when: str
    """The timing, in words."""
    overlap: Overlap
    paused: bool
    workspace: str | None = None
    workspaces: list[str] | None = None
    branch: str | None = None
    webhook: str | None = None
    next_times: list[int]
    fires: list[Occurrence]
    """Newest first."""


class WorkspaceSource(JsonModel):
    """The workspace that each fire resolves again, to get its current commit."""

    workspace: Workspace
    """The workspace as it was when the schedule was added."""
    address: str
    """A folder, or URL#REF."""
    branch: str | None = None


class Schedule(JsonModel):
    name: str
    workflow: str
    timing: Timing
    overlap: Overlap
    source: WorkspaceSource | None = None
    workspaces: list[str] | None = None
    """Its repositories, if it has a list. Their sources are in the config of its runs."""
    webhook: str | None = None
    """The webhook's name. Its URL is the workers' own setting."""
    added_at: int
    revision: str | None = None
    """A new id for each update, so that changing only the script changes this record too."""
    next_time: int | None = None
    """None while it is paused."""
    fires: list[Occurrence] = []
    """Oldest first."""

    @property
    def waiting(self) -> list[Occurrence]:
        return [fire for fire in self.fires if fire.status == "waiting"]

    @property
    def running(self) -> list[Occurrence]:
        return [fire for fire in self.fires if fire.status == "running"]

    @property
    def unreported(self) -> list[Occurrence]:
        news = [fire for fire in self.fires if self.webhook and fire.is_news]
        return [fire for fire in news if fire.webhook_due or not fire.webhook]

    @property
    def startable(self) -> Occurrence | None:
        is_free = self.overlap == "allow" or not self.running
        return self.waiting[0] if self.waiting and is_free else None

    def come_due(self, now: int, fire_id: str) -> None:
        """Adds a fire if one is due. However many times have passed, only the latest fires."""
        if self.next_time is not None and self.next_time <= now:
            time = latest(self.timing, now)
            is_late = time > self.next_time
            self.admit(Occurrence(id=fire_id, time=time, cause="catch-up" if is_late else "due"))
            self.next_time = next(self.timing.after(now))

    def admit(self, fire: Occurrence) -> None:
        if self.overlap == "skip" and self.running:
            fire.skip(f"run {self.running[0].run_id} was still going")
        elif self.overlap in ("skip", "queue") and self.waiting:
            fire.skip("an earlier fire was still waiting")
        elif self.overlap == "replace":
            self._skip_waiting("a later fire replaced it")
        going = self.running[0].run_id if self.running and fire.status == "skipped" else None
        if all(old.held_up_by != going for old in self.fires):
            fire.held_up_by = going
        fires, unfinished = [*self.fires, fire], self._unfinished
        self.fires = [old for old in fires[:-FIRES_KEPT] if old in unfinished] + fires[-FIRES_KEPT:]

    def pause(self) -> None:
        self.next_time = None
        self._skip_waiting("the schedule was paused")

    def resume(self, now: int) -> None:
        self.next_time = self.next_time or next(self.timing.after(now))

    def retime(self, timing: Timing, now: int) -> None:
        """Fires at other times from now on. A paused schedule stays paused."""
        if timing != self.timing:
            self.timing, self.next_time = timing, self.next_time and next(timing.after(now))

    def report_to(self, webhook: str | None) -> None:
        """Sets the webhook. A first one is not told of the fires that failed before it."""
        if webhook and not self.webhook:
            for fire in self.fires:
                if fire.is_news and not fire.webhook:
                    fire.webhook = "not set at the time"
        self.webhook = webhook

    def next_look(self, now: int) -> int | None:
        """Returns the time at which a worker next has something to do for the schedule."""
        if self.startable:
            return now
        times = [self.next_time, now + _WATCH_MS if self._unfinished else None]
        return min(filter(None, times), default=None)

    def summary(self) -> ScheduleSummary:
        times = self.timing.after(self.next_time - 1) if self.next_time else ()
        return ScheduleSummary(
            name=self.name,
            workflow=self.workflow,
            when=str(self.timing),
            overlap=self.overlap,
            paused=self.next_time is None,
            workspace=self.source.address if self.source else None,
            branch=self.source.branch if self.source else None,
            workspaces=self.workspaces,
            webhook=self.webhook,
            next_times=list(islice(times, _TIMES_SHOWN)),
            fires=self.fires[::-1],
        )

    @property
    def _unfinished(self) -> list[Occurrence]:
        return self.waiting + self.running + self.unreported

    def _skip_waiting(self, reason: str) -> None:
        for fire in self.waiting:
            fire.skip(reason)


def check_name(name: str) -> str:
    """Refuses a name that cannot be part of a Redis key and a git ref."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise invalid_argument(
            f"{name!r} is no schedule name: use up to 64 letters, digits, - or _, "
            "and begin with a letter or digit"
        )
    return name


def schedule_not_found(name: str) -> WorkflowError:
    return invalid_argument(f"there is no schedule {name!r}; `wfe schedule list` shows them")
