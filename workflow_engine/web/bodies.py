"""The bodies of requests and replies that are the API's own."""

from typing import Any

from pydantic import ConfigDict, Field

from workflow_engine.client.progress import CallSummary
from workflow_engine.client.reports import CallReport, RunOverview
from workflow_engine.core.events import Log
from workflow_engine.core.models import JsonModel
from workflow_engine.core.options import MAX_COUNT, ArgsOption, MetaOption, StartOptions
from workflow_engine.core.results import RunSummary


class _Request(JsonModel):
    # FastAPI warns of its own aliases when a body's model is built late.
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=False)


class _Inputs(_Request):
    meta: MetaOption = None
    args: ArgsOption = None
    pause_after: int | None = Field(
        None, ge=1, le=MAX_COUNT, description="Pause after this many calls, with a forecast."
    )

    def options(self, granted: StartOptions) -> StartOptions:
        """Returns the request's own options. It cannot put off a pause that the server asks for."""
        options = StartOptions(meta=self.meta)
        if self.pause_after:
            options["pause_after"] = min(self.pause_after, granted.get("pause_after") or MAX_COUNT)
        if "args" in self.model_fields_set:  # A script can tell null from undefined.
            options["args"] = self.args
        return options


class StartBody(_Inputs):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "script": "return await agent(`Say hello to ${args}`)",
                    "meta": {"name": "hello", "description": "Greets"},
                    "args": "the world",
                }
            ]
        }
    )

    script: str = Field(description="Its text.")


class ResumeBody(_Inputs):
    """What is left out stays as it was in the earlier run."""

    script: str | None = None
    force: bool = Field(False, description="Go on in a folder that has changed.")
    budget: int | None = Field(None, ge=1, le=MAX_COUNT, description="Output tokens, in all.")
    max_cost: float | None = Field(None, gt=0, le=MAX_COUNT, description="US dollars, in all.")

    @property
    def is_same_work(self) -> bool:
        return self.script is None and not self.model_fields_set & {"meta", "args"}


class Resumability(JsonModel):
    refusal: str | None = Field(None, description="Why this server would not resume the run.")


class CancelBody(_Request):
    reason: str = Field("over HTTP", max_length=1000)


class AnswerBody(_Request):
    value: Any = Field(description="Any JSON value that fits the question's schema.")


class RunPage(JsonModel):
    runs: list[RunSummary]
    next: str | None = Field(None, description="The `before` of the next page, if there is one.")


class RunProgress(JsonModel):
    run: RunOverview
    cursor: str = Field(description="The `after` of the next request.")
    is_whole: bool = Field(description="If not, `calls` and `log` add to what `after` had.")
    calls: list[CallSummary]
    log: list[Log] = Field(description="Of the last 500 lines.")
    log_count: int


class AnsweredCall(CallReport):
    answer: Any = Field(None, description="Its text, or the value that fits its schema.")


class Links(JsonModel):
    flower_url: str | None = None
