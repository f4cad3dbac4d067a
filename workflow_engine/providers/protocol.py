"""What a provider is.

A child's failure is a value. A broken provider is a `WorkflowError`, from `cannot_start` or
`provider_broken`. Cancellation, a deadline's too, is the cancellation of the task.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

lazy from opentelemetry.trace import TracerProvider

from workflow_engine.core.calls import Call, FailureKind
from workflow_engine.core.model_settings import ModelAlias
from workflow_engine.core.options import Permission
from workflow_engine.core.results import Usage
from workflow_engine.core.workers import ProviderFeatures as ProviderFeatures
from workflow_engine.store.caches import CacheStore
from workflow_engine.store.rate_limits import ModelLimit
from workflow_engine.store.rate_limits import Setback as Setback
from workflow_engine.store.rate_limits import SetbackKind as SetbackKind
from workflow_engine.store.rate_limits import Standing as Standing
from workflow_engine.store.vendor_batches import BatchedRequests, HeldBatch
from workflow_engine.tools.access import ToolAccess, access_for


@dataclass(frozen=True, kw_only=True)
class Demand:
    """The most that one model request can use."""

    model: ModelAlias
    output_tokens: int
    input_tokens: Callable[[], int]
    """It is called only under a cost cap."""
    is_free: Callable[[Exception], bool] = lambda _: False
    """Whether a request that ends in this error was surely not paid for."""
    likely_output_tokens: int | None = None
    """If it is set, a tight budget may grant as few as this, so that more requests fit in it."""
    rate_limit: ModelLimit | None = None
    """The limit to count it against, if that may not be the one of the call's own model."""
    is_probe: bool = False
    """Whether it only asks if the model is up, and so does not wait for it."""
    is_batched: bool = False
    """Whether it goes in a vendor's batch, at the prices of those."""


class ModelDownError(Exception):
    """Raised by `permit`, in place of waiting, for a model that is down and has a fallback."""


@dataclass(frozen=True)
class Feedback:
    """What the engine has to tell an agent, such as the output of a check that failed."""

    text: str


class Recorder(Protocol):
    """Takes an attempt's costs and steps as they happen, so that they outlive its failure."""

    @property
    def caches(self) -> CacheStore: ...

    @property
    def batches(self) -> BatchedRequests: ...

    async def wait_for_batch(self, request_id: str) -> None:
        """Parks the call until the request has a result. If it cannot, it waits for a moment."""

    async def share_prefix(self, digest: str) -> Literal["lead", "cached", "late"]:
        """Parks the call while another is writing this prefix to the vendor's cache.

        It is "late" if that takes too long. Whoever writes it then calls `caches.release_prefix`.
        """

    @property
    def saved(self) -> Sequence[Any]:
        """Returns the turns that attempts at this call have saved, and any `Feedback`, in order."""

    async def save(
        self, turn: Any, *, paths: Sequence[str] = (), acted: bool = False, is_answer: bool = False
    ) -> None:
        """Stores a JSON value with the files as they are now, for any worker to go on from.

        `paths` are the files that the turn changed, and `acted` says that it ran a command or
        another tool with effects. The final answer is kept only if its call may yet have to wait.
        """

    async def park(self, reason: str, seconds: float, *, is_timed: bool = False) -> None:
        """Waits, if possible by raising an error that frees the worker until then.

        The call then starts again from `saved`. With `is_timed`, the wait counts against its
        `timeoutMs`. `permit` may raise the same error, which must not be caught.
        """

    def untimed(self) -> AbstractContextManager[None]:
        """Stops the call's deadline, as while a client is loaded."""

    def spend(self, model: str | None, usage: Usage) -> None: ...

    def permit(self, demand: Demand) -> AbstractAsyncContextManager[int]:
        """Wraps one model request and its `spend`.

        It waits until the run's budget has room, and yields the output tokens that the request may
        ask for, or raises BUDGET_EXCEEDED.
        """

    async def slow_down(self, seconds: float) -> None:
        """Holds back every worker's requests to this model, which has said that it is busy."""

    async def report_setback(self, setback: Setback, demand: Demand) -> Standing:
        """Tells the fleet that a request failed. Any pause that follows is kept by `permit`."""

    def note(self, role: str, text: str) -> None:
        """Adds a step to the transcript: what was said on the way, a tool call or its result."""


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """One attempt at one call, as a provider sees it."""

    call: Call
    run_id: str
    child_id: str
    recorder: Recorder
    parent: str | None = None
    model: str | None = None
    """The call's model, or else the run's, or else the worker's."""
    folder: Path | None = None
    """The workspace on this machine. Without one there are no file tools."""
    project_path: str | None = None
    """Where the user has the workspace, which prompts may name files by."""
    run_started: float | None = None
    """Seconds since the epoch. Ignored files that are newer count as the run's own."""
    rights: frozenset[Permission] = frozenset()
    instructions: str | None = None
    tools: frozenset[str] | None = None
    """An agent type's list of tools, which narrows what `rights` give. None narrows nothing.

    `*` stands for every tool, and an entry such as `!Write` denies one whatever the others say.
    """
    skills: tuple[str, ...] = ()
    """The skills that the call's agent type wants loaded from the start."""
    is_batched: bool = False
    """Whether the run has `--batch`."""
    max_answer_bytes: int = 16 * 1024 * 1024
    tracer_provider: TracerProvider | None = None
    """Set if the worker exports traces. A span that begins with it is a child of the call's."""

    @property
    def access(self) -> ToolAccess:
        """Returns which of the engine's tools this call may use."""
        return access_for(
            self.rights,
            self.tools,
            has_workspace=self.folder is not None,
            project_path=self.project_path,
            run_started=self.run_started,
        )


@dataclass(frozen=True)
class Answer:
    value: Any
    """Text, or a JSON value if the call has a schema. The engine validates it."""


@dataclass(frozen=True)
class Failure:
    cause: str
    raw: str | None = None
    """Whatever the child did say."""
    kind: FailureKind = "refused"
    """What a script that passes `throws` finds in the error's `kind`."""


class Provider(Protocol):
    async def answer(self, assignment: Assignment) -> Answer | Failure: ...

    async def aclose(self) -> None: ...


class BatchProvider(Provider, Protocol):
    """A provider that declares `sends_batches`."""

    async def advance_batch(self, batch: HeldBatch) -> None:
        """Submits or checks a batch, and then delivers its results or says how long to wait."""
