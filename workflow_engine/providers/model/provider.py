"""Answers a call with a model."""

import json
import sys
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, get_args

import pydantic_ai
from pydantic_ai import (
    Agent,
    AgentRunError,
    ModelAPIError,
    ModelHTTPError,
    ModelSettings,
    NativeOutput,
    PromptedOutput,
    StructuredDict,
    ToolOutput,
    UnexpectedModelBehavior,
    UserContent,
    UserError,
)
from pydantic_ai.agent import AgentRetries
from pydantic_ai.exceptions import ContentFilterError, ModelRequestTimeout, ModelTimeoutError
from pydantic_ai.settings import ThinkingEffort, ThinkingLevel

from workflow_engine.core.calls import FailureKind
from workflow_engine.core.errors import cannot_start
from workflow_engine.core.model_settings import OutputMode
from workflow_engine.core.settings import Settings
from workflow_engine.providers.model.answer_cache import finish_with_cache
from workflow_engine.providers.model.answers import ANSWER_TOOL, raw_text_of
from workflow_engine.providers.model.batch_requests import BatchRefusedError, BatchRequests
from workflow_engine.providers.model.batch_steps import advance
from workflow_engine.providers.model.conversation import Conversation
from workflow_engine.providers.model.endpoints import Endpoint, Endpoints
from workflow_engine.providers.model.faults import cause_of_failure
from workflow_engine.providers.model.journal import TurnJournal
from workflow_engine.providers.model.output_schemas import OutputSchema
from workflow_engine.providers.model.requests import Requests
from workflow_engine.providers.models import vendor_fault
from workflow_engine.providers.prices import prices_of
from workflow_engine.providers.protocol import Answer, Assignment, Failure
from workflow_engine.store.vendor_batches import HeldBatch
from workflow_engine.tools.bounds import ToolError
from workflow_engine.tools.media import read_attachment
from workflow_engine.tools.toolbox import Toolbox, path_guard

pydantic_ai.BANNER_ENABLED = False  # The banner also checks for new versions over the network.

# The agent's own counts would not outlive a crash, so `Conversation` sets the limits.
_RETRIES = AgentRetries(output=sys.maxsize, tools=sys.maxsize)
_EFFORTS: dict[str, ThinkingLevel] = {"none": False} | {e: e for e in get_args(ThinkingEffort)}
_OBJECT = StructuredDict({"type": "object"}, name="answer")
_OUTPUT_TYPES: dict[OutputMode, Any] = {
    "tool": ToolOutput(
        _OBJECT, name=ANSWER_TOOL, description="Gives your final answer, which ends the task."
    ),
    "native": NativeOutput(_OBJECT),
    "prompted": PromptedOutput(_OBJECT),
}


class ModelProvider:
    def __init__(self, settings: Settings, options: Mapping[str, Any]) -> None:
        self._settings = settings
        self._endpoints = Endpoints(settings)
        self._toolbox = Toolbox(settings)

    async def answer(self, assignment: Assignment) -> Answer | Failure:
        if assignment.model is None:
            raise cannot_start(
                "no model is configured; pass --model, or set `model` in wfe.toml or WFE_MODEL "
                '("local" needs no key)'
            )
        if fault := vendor_fault(self._settings, assignment.model, assignment.call):
            raise cannot_start(fault)
        with assignment.recorder.untimed():
            endpoint = await self._endpoints.get(assignment.model, assignment.call.provider)
        if assignment.call.schema is False:
            return Failure("no answer can fit the schema `false`", kind="invalid")
        if assignment.call.max_cost is not None and prices_of(endpoint.alias) is None:
            cause = f"maxCost needs the price of {endpoint.name}; give its alias `prices`"
            return Failure(cause, kind="limit")
        return await self._ask(endpoint, assignment)

    async def advance_batch(self, batch: HeldBatch) -> None:
        await advance(batch, self._endpoints)

    async def aclose(self) -> None:
        await self._toolbox.aclose()
        await self._endpoints.aclose()

    async def _ask(self, endpoint: Endpoint, assignment: Assignment) -> Answer | Failure:
        try:
            prompt = await self._prompt(assignment)
        except ToolError as error:
            return Failure(f"an attachment cannot be used: {error}")
        conversation = await self._conversation(endpoint, assignment, prompt)
        try:
            if assignment.call.cache_key is None:
                return await conversation.finish()
            folder, access = assignment.folder, assignment.access
            tools = await self._toolbox.bound_tools(folder, access) if conversation.toolsets else []
            return await finish_with_cache(conversation, endpoint, tools)
        except ModelAPIError as error:
            cause, kind = cause_of_failure(error, endpoint), _kind_of(error)
        except BatchRefusedError as error:
            cause, kind = str(error), "refused"
        # A draft that holds half of a surrogate pair cannot be sent back to be corrected.
        except (AgentRunError, UserError, UnicodeEncodeError) as error:
            said = endpoint.redact(str(error.__cause__ or error))
            cause, kind = f"the model gave no valid answer: {said}", _kind_of(error)
        return Failure(cause, raw_text_of(conversation.journal.response), kind)

    async def _prompt(self, assignment: Assignment) -> str | list[UserContent]:
        call = assignment.call
        if not call.attachments:
            return call.prompt
        if assignment.folder is None:
            raise ToolError("the run has no workspace; pass --workspace")
        guard = path_guard(assignment.folder, assignment.access, self._settings)
        return [call.prompt, *[await read_attachment(guard, path) for path in call.attachments]]

    async def _conversation(
        self, endpoint: Endpoint, assignment: Assignment, prompt: str | list[UserContent]
    ) -> Conversation:
        call, alias = assignment.call, endpoint.alias
        folder, access = assignment.folder, assignment.access
        mode = alias.output_mode or ("tool" if alias.tools else "prompted")
        toolsets = await self._toolbox.toolsets(folder, access) if alias.tools else []
        return Conversation(
            assignment=assignment,
            journal=TurnJournal(prompt, assignment.recorder),
            agent=_agent(None if call.schema is None else mode),
            output=None if call.schema is None else _output_schema(json.dumps(call.schema)),
            model=(BatchRequests if assignment.is_batched else Requests)(endpoint, assignment),
            settings=endpoint.settings | _settings(call.effort, many_turns=bool(toolsets)),
            instructions=await self._toolbox.system_prompt(
                folder if alias.tools else None, access, assignment.instructions, assignment.skills
            ),
            toolsets=toolsets,
        )


@cache
def _agent(mode: OutputMode | None) -> Agent[None, Any]:
    output_type = _OUTPUT_TYPES[mode] if mode else str
    return Agent(name="subagent", retries=_RETRIES, output_type=output_type)


@lru_cache(maxsize=256)
def _output_schema(schema_json: str) -> OutputSchema:
    return OutputSchema.of(json.loads(schema_json))


def _kind_of(error: Exception) -> FailureKind:
    match error:
        case ModelTimeoutError() | ModelRequestTimeout() | ModelHTTPError(status_code=504 | 524):
            return "timeout"
        case ContentFilterError():
            return "refused"
        case UnexpectedModelBehavior() | UnicodeEncodeError():
            return "invalid"
    return "refused"


def _settings(effort: str | None, many_turns: bool) -> ModelSettings:
    settings = ModelSettings(cache=True) if many_turns else ModelSettings()
    if effort is not None:
        if effort not in _EFFORTS:
            raise cannot_start(f"unknown effort {effort!r}; use one of {', '.join(_EFFORTS)}")
        settings["thinking"] = _EFFORTS[effort]
    return settings
