"""The `model` provider, pointed at the mock."""

from contextlib import aclosing
from typing import Any

from tests.providers.assignments import assign
from tests.support.model_server import MockModel
from workflow_engine.core.settings import Settings
from workflow_engine.providers.model.provider import ModelProvider
from workflow_engine.providers.protocol import Answer, Failure

KEY = "dummy-key-0123456789"


def provider_for(mock: MockModel, **alias: Any) -> aclosing[ModelProvider]:
    """Its one alias is `mock`."""
    table = {"id": "openai-chat:mock", "base_url": mock.base_url, "api_key_env": "MOCK_KEY"}
    settings = Settings.model_validate({"models": {"mock": table | alias}})
    return aclosing(ModelProvider(settings, {}))


async def ask(
    mock: MockModel, prompt: str, alias: dict[str, Any] | None = None, **given: Any
) -> Answer | Failure:
    async with provider_for(mock, **alias or {}) as provider:
        return await provider.answer(assign(prompt, **{"model": "mock"} | given))
