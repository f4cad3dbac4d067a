"""Answers a call with a model."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, get_args

import pydantic_ai
from pydantic_ai import (
    Agent,
    AgentRunError,
    ModelAPIError,
    ModelSettings,
    NativeOutput,
    PromptedOutput,
    StructuredDict,
    ToolOutput,
    UsageLimits,
    UserError,
)
from pydantic_ai.agent import AgentRetries
from pydantic_ai.settings import ThinkingEffort, ThinkingLevel

from workflow_engine.core.errors import cannot_start
from workflow_engine.core.model_settings import OutputMode
from workflow_engine.core.settings import Settings
from workflow_engine.providers.model.conversation import Conversation, Unfinished
from workflow_engine.providers.model.endpoints import Endpoint, Endpoints
from workflow_engine.providers.model.faults import cause_of_failure
from workflow_engine.providers.model.output_schemas import OutputSchema
from workflow_engine.providers.models import vendor_fault
from workflow_engine.providers.protocol import Answer, Assignment, Failure
from workflow_engine.tools.toolbox import Toolbox

pydantic_ai.BANNER_ENABLED = False  # The banner also checks for new versions over the network.

_RETRIES = AgentRetries(output=2, tools=10)
_UNLIMITED = UsageLimits(request_limit=None)  # The call's deadline and budget are its limits.
_EFFORTS: dict[str, ThinkingLevel] = {"none": False} | {e: e for e in get_args(ThinkingEffort)}
_OBJECT = StructuredDict({"type": "object"}, name="answer")
_OUTPUT_TYPES: dict[OutputMode, Any] = {
    "tool": ToolOutput(_OBJECT, description="Gives your final answer, which ends the task."),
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
            return Failure("no answer can fit the schema `false`")
        return await self._ask(endpoint, assignment)

    async def aclose(self) -> None:
        await self._toolbox.aclose()
        await self._endpoints.aclose()

    async def _ask(self, endpoint: Endpoint, assignment: Assignment) -> Answer | Failure:
        call, alias = assignment.call, endpoint.alias
        mode = alias.output_mode or ("tool" if alias.tools else "prompted")
        agent, output = _agent(json.dumps(call.schema), mode)
        toolsets = (
            await self._toolbox.toolsets(assignment.folder, assignment.access)
            if alias.tools
            else []
        )
        conversation = Conversation(endpoint, assignment, output)
        try:
            result = await agent.run(
                call.prompt,
                model=conversation,
                instructions=await self._toolbox.system_prompt(
                    assignment.folder, assignment.access, assignment.instructions, assignment.skills
                ),
                model_settings=_settings(call.effort, many_turns=bool(toolsets)),
                toolsets=toolsets,
                usage_limits=_UNLIMITED,
            )
        except ModelAPIError as error:
            return Failure(cause_of_failure(error, endpoint), conversation.transcript.raw)
        except Unfinished as error:
            return Failure(str(error), conversation.transcript.raw)
        # A draft that holds half of a surrogate pair cannot be sent back to be corrected.
        except (AgentRunError, UserError, UnicodeEncodeError) as error:
            cause = endpoint.redact(str(error.__cause__ or error))
            return Failure(f"the model gave no valid answer: {cause}", conversation.transcript.raw)
        if output is None and not result.output.strip():
            return Failure("the answer is empty")
        return Answer(result.output)


@lru_cache(maxsize=256)
def _agent(schema_json: str, mode: OutputMode) -> tuple[Agent[None, Any], OutputSchema | None]:
    if (schema := json.loads(schema_json)) is None:
        return Agent(name="subagent", retries=_RETRIES), None
    output = OutputSchema.of(schema)
    agent = Agent(name="subagent", retries=_RETRIES, output_type=_OUTPUT_TYPES[mode])

    @agent.output_validator
    async def accept(given: dict[str, Any]) -> Any:  # A plain function would be sent to a thread.
        return output.accept(given)

    return agent, output


def _settings(effort: str | None, many_turns: bool) -> ModelSettings:
    settings = ModelSettings(cache=True) if many_turns else ModelSettings()
    if effort is not None:
        if effort not in _EFFORTS:
            raise cannot_start(f"unknown effort {effort!r}; use one of {', '.join(_EFFORTS)}")
        settings["thinking"] = _EFFORTS[effort]
    return settings
