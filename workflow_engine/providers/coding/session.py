"""One run of a coding agent's program. Each program has a subclass."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from workflow_engine.core.model_settings import Prices
from workflow_engine.core.results import Usage
from workflow_engine.providers.coding.faults import ProgramError
from workflow_engine.providers.coding.routes import Route
from workflow_engine.providers.protocol import Recorder

ProgramEvent = dict[str, Any]

TOOL_SERVER = "wfe"
"""What a program calls the MCP server that lends it the engine's tools."""
TOOL_TIMEOUT_MS = 86_400_000
"""Puts the programs' limits on lent tools out of the way. The tools and the call have theirs."""
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_MIN_SECRET_LENGTH = 6  # Hiding a value such as "1" or "none" would only garble an error.


class Meter:
    def __init__(self, recorder: Recorder, model: str | None, prices: Prices | None) -> None:
        self.model = model
        self.total = Usage()
        self._recorder = recorder
        self._prices = prices

    def add(self, usage: Usage) -> None:
        self.raise_to(self.total + usage)

    def raise_to(self, total: Usage, cache_write_1h_tokens: int = 0) -> None:
        """Records the part of `total` that is new. An alias's prices overrule its cost.

        `cache_write_1h_tokens` is how many of the new cache writes are kept for an hour.
        """
        new = Usage(**{n: max(getattr(total, n) - getattr(self.total, n), 0) for n in _COUNTS})
        if self._prices:
            for_an_hour = min(cache_write_1h_tokens, new.cache_write_tokens)
            new.cost_usd = self._prices.cost_of(new, for_an_hour)
        elif total.cost_usd is not None:
            new.cost_usd = max(total.cost_usd - (self.total.cost_usd or 0), 0)
        if new.input_tokens or new.output_tokens or new.cost_usd:
            self.total += new
            self._recorder.spend(self.model, new)


@dataclass(frozen=True)
class LentTools:
    url: str
    headers: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class SessionConfig:
    route: Route
    effort: str | None
    instructions: str
    scratch: Path
    """A private folder that lasts as long as the program runs."""
    empty_folder: Path
    """It is the same for every call, since its name goes into a prompt that vendors cache."""
    workspace: Path | None
    """It is set only if the program may use its own tools there."""
    lent_tools: LentTools | None
    secrets: tuple[str, ...]
    """Variables of the program that its commands must not get, besides its key."""
    mask: Callable[[str], str]
    """Hides the worker's known secrets in a text."""

    def new_folder(self, name: str) -> Path:
        folder = self.scratch / name
        folder.mkdir()
        return folder

    def write(self, name: str, text: str) -> str:
        path = self.scratch / name
        path.write_text(text, encoding="utf-8", errors="replace")
        return str(path)

    def redacted(self, message: str) -> str:
        """Removes keys and URL credentials, which programs and endpoints quote in errors."""
        message = self.mask(message)
        for secret in (self.route.key, *map(os.environ.get, self.secrets)):
            if secret and len(secret) >= _MIN_SECRET_LENGTH:
                message = message.replace(secret, "***")
        return re.sub(r"(?<=://)[^/\s]*@", "", message)


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    env: dict[str, str] = field(repr=False)
    cwd: Path
    preamble: str = ""
    """Text that goes before the prompt."""


class GivenUp(Exception):
    """Raised inside `Session.follow` to end the program."""


class Session(ABC):
    """Says how to start the program, which takes the prompt on stdin, and follows its events."""

    logs: ClassVar[str | None] = None
    """A glob for the program's logs in the scratch folder, if its events leave out some usage."""

    def __init__(self, job: SessionConfig, recorder: Recorder) -> None:
        self.job = job
        self.meter = Meter(recorder, job.route.model, job.route.prices)
        self.said: str | None = None
        """The model's latest words."""
        self.ending: str | ProgramError | None = None
        """The answer or the error, once the program has declared one."""
        self._recorder = recorder
        self._bytes_read: Counter[Path] = Counter()

    @abstractmethod
    def launch(self) -> Launch:
        """Writes the program's settings, which blocks, and returns how to start it."""

    @abstractmethod
    def follow(self, event: ProgramEvent) -> None: ...

    def follow_log(self, entry: ProgramEvent) -> None:
        raise NotImplementedError

    def read_line(self, line: bytes) -> None:
        self.read_logs()
        self.follow(_parsed(line))

    def read_logs(self) -> None:
        """Follows the whole lines that have been added since the last time."""
        for path in self.job.scratch.glob(self.logs) if self.logs else ():
            with path.open("rb") as log:
                log.seek(self._bytes_read[path])
                lines = log.read().split(b"\n")[:-1]
            for line in lines:
                self._bytes_read[path] += len(line) + 1
                self.follow_log(_parsed(line))

    def give_up(self, fault: ProgramError) -> NoReturn:
        self.ending = fault
        raise GivenUp

    def before_retry(self, fault: ProgramError) -> None:
        """Gives up if no retry can help. The programs retry for minutes, even with a bad key."""
        if fault.refusal():
            self.give_up(fault)

    def say(self, text: str) -> None:
        self.said = text
        self._note("assistant", text)

    def note_call(self, tool: str, arguments: object) -> None:
        self._note("tool-call", f"{tool} {json.dumps(arguments, ensure_ascii=False)}")

    def note_result(self, content: str | list[ProgramEvent] | None) -> None:
        if isinstance(content, list):
            content = "\n".join(block["text"] for block in content if "text" in block)
        self._note("tool-result", content or "")

    def _note(self, role: str, text: str) -> None:
        self._recorder.note(role, self.job.mask(text))


def _parsed(line: bytes) -> ProgramEvent:
    try:
        event = json.loads(line.decode(errors="replace"))
    except ValueError, RecursionError:
        return {}  # A warning, or an event that was too long and lost its middle.
    return event if isinstance(event, dict) else {}
