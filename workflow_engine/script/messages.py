"""What passes between a run and its script. JSON values travel as text, unparsed."""

from typing import Literal, Self

from msgspec import Struct

from workflow_engine.core.calls import Call, FailureKind
from workflow_engine.core.errors import ErrorCode
from workflow_engine.script.source import body_of, is_saved


class Message(Struct, frozen=True, rename="camel", omit_defaults=True, tag=True):
    pass


class Source(Message, frozen=True):
    body: str
    name: str
    is_saved: bool

    @classmethod
    def of(cls, text: str, name: str = "workflow") -> Self:
        """Takes a whole file, with its `export const meta` header if it has one."""
        return cls(body_of(text), name, is_saved(text))


class Begin(Message, frozen=True):
    clock: int
    """What `Date.now()` returns until the next input. Every input has one."""
    source: Source
    args: str | None
    seed: int
    """Of up to 53 bits, which JavaScript reads exactly."""
    limits: dict[str, int]
    """The fields of `Limits`."""
    limits_at_maximum: list[str] = []
    rules: int = 1
    budget: int | None = None
    may_shell: bool = False
    merge: dict[str, str] | None = None
    """The `prompt` and `commit` of a call that resolves a conflict before the script begins."""
    workflows: dict[str, Source] = {}
    """What `workflow()` can reach, by name or by `scriptPath` as the script spells it."""


class CallInput(Message, frozen=True):
    clock: int
    seq: int
    value: str = "null"
    output_tokens: int = 0
    error_code: ErrorCode | None = None
    """If set, the hook rejects with a `WorkflowError` of this code and `error`."""
    error: str | None = None
    kind: FailureKind | None = None
    """Set if the call failed. With `throws`, the hook then rejects with this and `error`."""


class TimerInput(Message, frozen=True):
    clock: int
    id: int


class LimitsInput(Message, frozen=True):
    clock: int
    budget: int | None
    max_total_agents: int


Input = Begin | CallInput | TimerInput | LimitsInput


class Called(Message, frozen=True):
    call: Call


class Narrated(Message, frozen=True):
    kind: Literal["phase", "log"]
    text: str


class Dropped(Message, frozen=True):
    """A throw turned an item of `parallel()` or `pipeline()` into null."""

    reason: str


class Skipped(Message, frozen=True):
    """A null item, or a stage's null result, skipped the later stages of `pipeline()`."""


class TimerSet(Message, frozen=True):
    id: int
    delay_ms: int
    input: int
    """The index, among the inputs of this step, of the one that led to it."""


class TimerCleared(Message, frozen=True):
    id: int


class Returned(Message, frozen=True):
    value: str
    warning: str | None = None
    """Set if a hook refused a call and the script never looked at that promise."""


class Threw(Message, frozen=True):
    error: str
    error_code: ErrorCode | None = None


Output = Called | Narrated | Dropped | Skipped | TimerSet | TimerCleared | Returned | Threw
