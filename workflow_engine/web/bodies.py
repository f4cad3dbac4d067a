"""The bodies of requests and replies that are the API's own."""

from typing import Any

from pydantic import ConfigDict, Field

from workflow_engine.client.reports import CallReport
from workflow_engine.core.models import JsonModel
from workflow_engine.core.options import ArgsOption, MetaOption, StartOptions
from workflow_engine.core.results import RunSummary


class _Request(JsonModel):
    # FastAPI warns of its own aliases when a body's model is built late.
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=False)


class _Inputs(_Request):
    meta: MetaOption = None
    args: ArgsOption = None

    def options(self) -> StartOptions:
        options = StartOptions(meta=self.meta)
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


class CancelBody(_Request):
    reason: str = Field("over HTTP", max_length=1000)


class RunPage(JsonModel):
    runs: list[RunSummary]
    next: str | None = Field(None, description="The `before` of the next page, if there is one.")


class AnsweredCall(CallReport):
    answer: Any = Field(None, description="Its text, or the value that fits its schema.")


class Links(JsonModel):
    flower_url: str | None = None
