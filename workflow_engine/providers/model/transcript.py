"""Notes the steps between a prompt and its answer."""

from itertools import takewhile
from typing import Any

from pydantic_ai import ModelMessage, ModelRequest, ModelResponse, ToolReturnPart, UserPromptPart

from workflow_engine.providers.protocol import Recorder


class Transcript:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._last: ModelResponse | None = None
        self._draft: str | None = None

    @property
    def raw(self) -> str | None:
        """Returns what the model said last."""
        if self._last is None:
            return None
        said = [self._last.text, *(call.args_as_json_str() for call in self._last.tool_calls)]
        return "\n".join(filter(None, said)) or None

    def received(self, response: ModelResponse, output_tools: set[str]) -> None:
        self._last = response
        calls = [call for call in response.tool_calls if call.tool_name not in output_tools]
        # What looks like the answer is a step only if another request follows it.
        self._draft = None if calls else self.raw
        if calls and response.text:
            self._recorder.note("assistant", response.text)
        for call in calls:
            self._recorder.note("tool-call", f"{call.tool_name} {call.args_as_json_str()}")

    def sending(self, messages: list[ModelMessage]) -> None:
        if self._last is None:
            return
        if self._draft:
            self._recorder.note("assistant", self._draft)
        new = takewhile(lambda message: isinstance(message, ModelRequest), reversed(messages))
        for message in reversed(list(new)):
            for part in message.parts:
                if isinstance(part, ToolReturnPart):
                    role = "retry" if self._draft else "tool-result"
                    self._recorder.note(role, part.model_response_str(wrap_if_error=False))
                elif isinstance(part, UserPromptPart):
                    self._recorder.note("retry", str(part.content))


def steps_of(turn: Any) -> list[tuple[str, str]]:
    """Returns a saved turn's steps, as roles and texts."""
    return []
