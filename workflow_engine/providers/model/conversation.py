"""Takes a conversation from its last saved turn to its answer.

pydantic-ai's agent makes the requests and runs the tools. Whenever the model does anything but use
tools, or its context is full, the agent is stopped, the journal is brought up to date, and a new
run of the agent goes on from the journal, exactly as it would after a crash.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from pydantic_ai import (
    AbstractToolset,
    Agent,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelSettings,
    RunContext,
    ToolReturnPart,
    UsageLimits,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.profiles import DEFAULT_THINKING_TAGS

from workflow_engine.providers.model.answers import (
    ANSWER_TOOL,
    Correction,
    as_written,
    judge,
    raw_text_of,
)
from workflow_engine.providers.model.compaction import compact, is_nearly_full
from workflow_engine.providers.model.journal import TurnJournal
from workflow_engine.providers.model.loops import MAX_REPEATS
from workflow_engine.providers.model.output_schemas import OutputSchema
from workflow_engine.providers.model.tool_effects import TrackedToolset, TurnEffects
from workflow_engine.providers.model.tool_schemas import PortableToolset
from workflow_engine.providers.model.tracing import tool_spans
from workflow_engine.providers.protocol import Answer, Assignment, Failure

_MAX_CORRECTIONS = 2
_UNLIMITED = UsageLimits(request_limit=None)  # Its counts would start again with each run.
_TOO_LONG = (
    "the prompt and the tools do not leave enough room in the model's context; "
    "shorten the prompt, or use a model with a larger context"
)


@dataclass(kw_only=True)
class Conversation:
    assignment: Assignment
    journal: TurnJournal
    agent: Agent[None, Any]
    output: OutputSchema | None
    model: Model
    settings: ModelSettings
    instructions: str | None
    toolsets: Sequence[AbstractToolset[None]]
    _effects: TurnEffects = field(default_factory=TurnEffects, init=False)

    async def finish(self) -> Answer | Failure:
        while True:
            verdict = self._verdict()
            if isinstance(verdict, Answer | Failure):
                return verdict
            if failure := await (self._correct(verdict) if verdict else self._advance()):
                return failure

    def _verdict(self) -> Answer | Failure | Correction | None:
        journal = self.journal
        if journal.response and journal.awaits_reply:
            return judge(journal.response, journal.unanswered, self.output)
        return self._limit_reached()

    def _limit_reached(self) -> Failure | None:
        call, journal = self.assignment.call, self.journal
        if call.max_turns is not None and journal.turns >= call.max_turns:
            cause = f"no answer after {journal.turns} turns; raise maxTurns or the limit max_turns"
        elif call.max_cost is not None and journal.cost >= call.max_cost:
            cause = f"no answer after spending ${journal.cost:.4f}; raise maxCost"
        elif journal.loops.is_stuck:
            cause = (
                f"the model repeated its tool calls for {MAX_REPEATS} turns with the same results, "
                "though it was warned; the transcript shows where it was stuck"
            )
        else:
            return None
        return Failure(cause, raw_text_of(journal.response), "limit")

    async def _correct(self, correction: Correction) -> Failure | None:
        if self.journal.corrections >= _MAX_CORRECTIONS:
            cause = f"the model gave no valid answer: {correction.text}"
            return Failure(cause, raw_text_of(self.journal.response), correction.kind)
        await self.journal.add_correction(correction.text)
        return None

    async def _advance(self) -> Failure | None:
        """Runs the agent for as long as it can go on by itself, or else makes room for it."""
        is_full = not self.journal.awaits_reply and self._is_nearly_full()
        if is_full and await self._compact():
            return None
        try:
            await self._run_agent()
        except ModelContextWindowExceededError:
            if not await self._compact():
                return Failure(_TOO_LONG, raw_text_of(self.journal.response), "limit")
        return None

    def _is_nearly_full(self) -> bool:
        return is_nearly_full(self.journal, self.model.context_window)

    async def _compact(self) -> bool:
        # Nothing will read a summary's request again, so writing it to a cache would be waste.
        return await compact(self.journal, self.model, self.settings | {"cache": False})

    async def _run_agent(self) -> None:
        journal = self.journal
        self._effects.is_repeat = journal.awaits_reply
        async with self.agent.iter(
            message_history=list(journal.messages),
            model=self.model,
            model_settings=self.settings,
            instructions=self.instructions,
            toolsets=[self._tracked(toolset) for toolset in self.toolsets],
            capabilities=[
                _SendJournal(journal, self.output),
                *tool_spans(self.assignment.tracer_provider),
            ],
            usage_limits=_UNLIMITED,
        ) as run:
            async for node in run:
                if Agent.is_call_tools_node(node) and not journal.awaits_reply:
                    await self._save_response(node.model_response)
                    if self._verdict():
                        return
                elif Agent.is_model_request_node(node) and journal.awaits_reply:
                    await self._save_results(node.request.parts)
                    if journal.awaits_reply or self._limit_reached() or self._is_nearly_full():
                        return
            # The response gave an answer as well as using tools.
            await self._save_results(cast(ModelRequest, run.all_messages()[-1]).parts)

    def _tracked(self, toolset: AbstractToolset[None]) -> AbstractToolset[None]:
        folder, seen = self.assignment.folder, self.journal.seen
        return PortableToolset(TrackedToolset(toolset, folder, seen, self._effects))

    async def _save_response(self, response: ModelResponse) -> None:
        tags = self.model.profile.get("thinking_tags", DEFAULT_THINKING_TAGS)
        response = as_written(response, tags)
        is_answer = isinstance(judge(response, response.tool_calls, self.output), Answer)
        await self.journal.add_response(response, is_answer=is_answer)

    async def _save_results(self, parts: Sequence[ModelRequestPart]) -> None:
        effects = self._effects
        results = [part for part in parts if not _is_receipt(part)]
        await self.journal.add_results(
            results, paths=effects.paths, acted=effects.acted, seen=effects.seen
        )
        if effects.is_repeat and effects.acted and self.journal.awaits_reply:
            await self.journal.add_correction("A call was interrupted. Check it, and answer again.")
        effects.clear()


@dataclass
class _SendJournal(AbstractCapability[None]):
    """Makes every request from the journal, whatever the agent's own history holds."""

    journal: TurnJournal
    output: OutputSchema | None

    async def before_model_request(
        self, ctx: RunContext[None], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        parameters = request_context.model_request_parameters
        if self.output:
            parameters = self.output.ask(parameters, request_context.model.system)
        messages = list(self.journal.messages)
        return replace(request_context, messages=messages, model_request_parameters=parameters)


def _is_receipt(part: ModelRequestPart) -> bool:
    """Returns whether this is the agent's reply to an answer, which is for `judge` to decide on."""
    return isinstance(part, ToolReturnPart) and part.tool_name == ANSWER_TOOL
