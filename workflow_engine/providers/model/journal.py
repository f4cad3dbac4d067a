"""A call's conversation, as the turns that it has saved.

Each turn is a JSON object, and its `kind` is one of these:

    response  What the model said. `is_draft` marks an attempt at the answer.
    request   What it was told next. `is_correction` marks the rejection of a response, and `seen`
              has the digests of the files that it has just come to know.
    shed      The tool results before message number `before` are dropped.
    cut       The latest tool results are cut to `length` characters.
    summary   The whole conversation so far is replaced by `text`.

The tickets of `batch_tickets.py` come between them, and are no part of the conversation.

A new turn and a saved one change the state through the same methods, so a continued conversation
cannot differ from one that was never interrupted.
"""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pydantic_ai import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)

from workflow_engine.core.values import well_formed
from workflow_engine.providers.model.answers import ANSWER_TOOL, tool_uses
from workflow_engine.providers.model.batch_tickets import TICKET_KINDS
from workflow_engine.providers.model.loops import LoopDetector
from workflow_engine.providers.protocol import Feedback, Recorder
from workflow_engine.tools.bounds import shortened

SHED_RESULT = "[Removed to make room. Call the tool again if you still need this result.]"
_SUMMARY_HEADING = "Your context filled up. Go on from these notes of your work so far:"
_UNSAVED = {
    *("timestamp", "request_timestamp", "duration", "run_id", "conversation_id"),  # Never sent.
    "usage",  # It is saved in short, with `cost` beside it.
    "provider_url",  # A worker's settings stay on the worker.
}


class TurnJournal:
    """Saves a conversation's turns, and holds the state that they add up to."""

    def __init__(self, prompt: str | Sequence[UserContent], recorder: Recorder) -> None:
        self._recorder = recorder
        self._feedback: list[str] = []
        self._is_in_batch = False
        self.messages: list[ModelMessage] = [ModelRequest([UserPromptPart(prompt)])]
        """What the next request sends."""
        self.response: ModelResponse | None = None
        """The latest response."""
        self.unanswered: list[ToolCallPart] = []
        """Its tool calls that have no result yet."""
        self.turns = 0
        self.cost = Decimal()
        self.tokens = 0
        """How full the context was after the latest response, or 0 if it was compacted since."""
        self.corrections = 0
        """How many responses in a row were rejected."""
        self.seen: dict[str, int] = {}
        self.loops = LoopDetector()
        for turn in recorder.saved:
            self._replay(turn)

    @property
    def awaits_reply(self) -> bool:
        """Returns whether the latest response has yet to be acted on."""
        return bool(self.unanswered) or isinstance(self.messages[-1], ModelResponse)

    async def add_response(self, response: ModelResponse, *, is_answer: bool) -> None:
        used = response.usage
        turn = _as_json(response) | {
            "is_draft": not tool_uses(response.tool_calls),
            "usage": {"input_tokens": used.input_tokens, "output_tokens": used.output_tokens},
            "cost": str(used.cost or 0),
        }
        await self._recorder.save(turn, is_answer=is_answer)
        self._apply_response(response, turn)

    async def add_results(
        self,
        parts: Sequence[ModelRequestPart],
        *,
        paths: Collection[str],
        acted: bool,
        seen: Mapping[str, int],
    ) -> None:
        request = ModelRequest(parts)
        turn = _as_json(request) | ({"seen": dict(seen)} if seen else {})
        await self._recorder.save(turn, paths=sorted(paths), acted=acted)
        self._apply_request(request, turn)

    async def add_correction(self, text: str) -> None:
        """Rejects the latest response, and with it every tool call that has not run."""
        refusals: list[ModelRequestPart] = [
            ToolReturnPart(call.tool_name, text, call.tool_call_id, outcome="failed")
            for call in self.unanswered
        ]
        request = ModelRequest(refusals or [UserPromptPart(text)])
        turn = _as_json(request) | {"is_correction": True}
        await self._recorder.save(turn)
        self._apply_request(request, turn)

    async def add_compaction(self, turn: dict[str, Any]) -> None:
        await self._recorder.save(turn)
        self._apply_compaction(turn)

    def _replay(self, turn: Any) -> None:
        if isinstance(turn, Feedback):
            self._feedback.append(turn.text)
            if not self._is_in_batch:  # That request was made without it.
                self._deliver_feedback()
        elif turn["kind"] in TICKET_KINDS:
            self._is_in_batch = True
        elif turn["kind"] not in ("response", "request"):
            self._apply_compaction(turn)
        elif isinstance(message := message_of(turn), ModelResponse):
            self._apply_response(message, turn)
        else:
            self._apply_request(message, turn)

    def _apply_response(self, response: ModelResponse, turn: dict[str, Any]) -> None:
        self._is_in_batch = False
        self.messages.append(response)
        self.response, self.unanswered = response, response.tool_calls
        self.turns += 1
        self.cost += Decimal(turn["cost"])
        self.tokens = response.usage.total_tokens

    def _apply_request(self, request: ModelRequest, turn: dict[str, Any]) -> None:
        results = [part for part in request.parts if isinstance(part, ToolReturnPart)]
        self.messages.append(request)
        if turn.get("is_correction"):
            self.corrections += 1
        else:
            self.corrections = 0
            self.seen |= turn.get("seen", {})
            if warning := self.loops.observe(self.unanswered, results):
                self._feedback.append(warning)
        answered = {(part.tool_name, part.tool_call_id) for part in results}
        self.unanswered = [
            call for call in self.unanswered if (call.tool_name, call.tool_call_id) not in answered
        ]
        self._deliver_feedback()

    def _deliver_feedback(self) -> None:
        """Feedback waits for tool results, since vendors want those straight after their calls."""
        if not self._feedback or tool_uses(self.unanswered):
            return
        if self.awaits_reply:  # An answer is being sent back, so the next one starts afresh.
            self.corrections = 0
        receipts = [
            ToolReturnPart(ANSWER_TOOL, "Received.", call.tool_call_id) for call in self.unanswered
        ]
        self.messages.append(ModelRequest([*receipts, *map(UserPromptPart, self._feedback)]))
        self.unanswered, self._feedback = [], []

    def _apply_compaction(self, turn: dict[str, Any]) -> None:
        self.tokens = 0
        if turn["kind"] == "shed":
            old = self.messages[: turn["before"]]
            self.messages[: len(old)] = [_rewritten(message, _shed) for message in old]
        elif turn["kind"] == "cut":
            self.messages = [
                _rewritten(message, lambda part: _cut(part, turn["length"]))
                for message in self.messages
            ]
        else:
            self.cost += Decimal(turn["cost"])
            # What the model has just been told is its next task, so it is kept word for word.
            told = [part for part in self.messages[-1].parts if isinstance(part, UserPromptPart)]
            notes = UserPromptPart(f"{_SUMMARY_HEADING}\n\n{turn['text']}")
            self.messages[1:] = [ModelRequest([notes, *told])]


def _shed(part: ToolReturnPart) -> ToolReturnPart:
    is_long = part.files or len(part.model_response_str()) > len(SHED_RESULT)
    return replace(part, content=SHED_RESULT) if is_long else part


def _cut(part: ToolReturnPart, length: int) -> ToolReturnPart:
    text = part.model_response_str(wrap_if_error=False)
    return replace(part, content=shortened(text, length)) if len(text) > length else part


def _rewritten(
    message: ModelMessage, rewrite: Callable[[ToolReturnPart], ToolReturnPart]
) -> ModelMessage:
    if isinstance(message, ModelResponse):
        return message
    parts = [rewrite(part) if isinstance(part, ToolReturnPart) else part for part in message.parts]
    return replace(message, parts=parts)


def _as_json(message: ModelMessage) -> dict[str, Any]:
    [turn] = ModelMessagesTypeAdapter.dump_python(
        [message], mode="json", exclude_none=True, exclude={0: _UNSAVED}
    )
    for part in turn["parts"]:
        part.pop("timestamp", None)
    storable: dict[str, Any] = json.loads(well_formed(json.dumps(turn, ensure_ascii=False)))
    return storable


def message_of(turn: dict[str, Any]) -> ModelMessage:
    return ModelMessagesTypeAdapter.validate_json(json.dumps([turn]))[0]
