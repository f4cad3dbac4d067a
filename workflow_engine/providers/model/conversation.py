"""What an agent asks of its model and what it makes of each response, apart from the sending."""

from pydantic_ai import ModelMessage, ModelResponse, ModelSettings
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel

from workflow_engine.providers.model.endpoints import Endpoint
from workflow_engine.providers.model.output_schemas import OutputSchema
from workflow_engine.providers.model.requests import Requests
from workflow_engine.providers.model.transcript import Transcript
from workflow_engine.providers.protocol import Assignment


class Unfinished(Exception):
    """The model stopped before the end of its answer, which pydantic-ai would let pass."""


class Conversation(WrapperModel):
    """Asks for the call's schema, keeps its transcript, and refuses an unfinished answer."""

    def __init__(
        self, endpoint: Endpoint, assignment: Assignment, output: OutputSchema | None
    ) -> None:
        super().__init__(Requests(endpoint, assignment))
        self._endpoint = endpoint
        self._output = output
        self.transcript = Transcript(assignment.recorder)

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        parameters = model_request_parameters
        if self._output:
            parameters = self._output.ask(parameters, self.system)
        settings = self._endpoint.settings | (model_settings or {})
        self.transcript.sending(messages)
        response = await self.wrapped.request(messages, settings, parameters)
        self.transcript.received(response, {tool.name for tool in parameters.output_tools})
        match response.finish_reason:
            case "length":
                raise Unfinished(
                    f"the answer was cut off; the model may write {settings['max_tokens']} tokens "
                    "(max_output_tokens), if its context has room"
                )
            case "content_filter":
                raise Unfinished("the answer was stopped by the vendor's content filter")
            case "error" if self.transcript.raw:  # If it said nothing, pydantic-ai asks again.
                raise Unfinished("the model stopped with an error")
        return response
