"""Tells one call's failure from a fault that every call would meet."""

import re
from dataclasses import dataclass

from workflow_engine.core.errors import WorkflowError, cannot_start, provider_broken

_QUOTA = re.compile(
    r"insufficient[ _](quota|balance|credit)|quota exceeded|exceeded your current quota"
    r"|credit balance|billing_error|usage limit|hit your [\w ]*limit",
    re.IGNORECASE,
)
# The first is Claude Code's and the second OpenRouter's. Both also read like a spent quota.
_BUSY = re.compile(r"not your usage limit|in[-_]flight (requests|budget)|in_flight_budget")
_CREDENTIALS = re.compile(
    r"authentication_failed|MISSING_CREDENTIAL|(log|sign) in again", re.IGNORECASE
)
_MODEL = re.compile(
    r"model_not_found|\bmodel\b.{0,80}(does not exist|not exist|is not supported)", re.IGNORECASE
)
_UNREACHABLE = re.compile(r"ECONNREFUSED|ENOTFOUND|Connection failed|NO_ADAPTER|\(TRANSPORT\)")


@dataclass(frozen=True)
class ProgramError:
    """An error as a program reported it. Never the model's own words."""

    message: str
    status: int | None = None

    @property
    def is_busy(self) -> bool:
        """Returns whether the endpoint has only asked to be tried later."""
        return bool(_BUSY.search(self.message))

    def fatal(self) -> WorkflowError | None:
        """Returns the error that stops the run, if any, once the program has given up."""
        if _UNREACHABLE.search(self.message):
            return provider_broken(f"the endpoint cannot be reached: {self.message}")
        return self.refusal()

    def refusal(self) -> WorkflowError | None:
        """Returns the error that stops the run, if this is one that no retry can mend."""
        if self.is_busy:
            return None
        if self.status == 402 or _QUOTA.search(self.message):
            return provider_broken(f"no quota is left: {self.message}")
        if self.status in (401, 403) or _CREDENTIALS.search(self.message):
            return cannot_start(f"the credentials are missing or were refused: {self.message}")
        if self.status == 404 or _MODEL.search(self.message):
            return cannot_start(f"there is no such model or endpoint: {self.message}")
        return None
