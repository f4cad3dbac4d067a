"""Bedrock and xAI, whose SDKs have their own ways to connect and to retry."""

import asyncio
from contextlib import aclosing
from functools import partial

import grpc
import pytest
import xai_sdk
from xai_sdk.proto import chat_pb2_grpc

from tests.providers.assignments import assign
from tests.providers.model.alone import Alone
from tests.providers.model.asking import KEY
from workflow_engine.core.settings import Settings
from workflow_engine.providers.model.endpoints import Endpoints
from workflow_engine.providers.model.provider import ModelProvider
from workflow_engine.providers.protocol import Failure

pytestmark = pytest.mark.slow

pytestmark = pytest.mark.filterwarnings("error::pydantic_ai.exceptions.UnsupportedSettingWarning")

BEDROCK = "bedrock:anthropic.claude-mock"
AWS_LOGIN = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": KEY,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@pytest.fixture
async def bedrock(monkeypatch, tmp_path):
    """The requests to a Bedrock that hangs up on each."""
    requests = []

    async def hang_up(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        for name, value in (AWS_LOGIN | {"AWS_ENDPOINT_URL": url, "HOME": str(tmp_path)}).items():
            monkeypatch.setenv(name, value)
        yield requests


async def fail_with_one_retry(**alias):
    settings = Settings(models={"other": alias | {"max_retries": 1}})
    async with aclosing(ModelProvider(settings, {})) as provider:
        assert isinstance(await provider.answer(assign(model="other", recorder=Alone())), Failure)


@pytest.mark.parametrize("mode", ["legacy", "standard", "adaptive"])
async def test_bedrocks_sdk_adds_no_retries(bedrock, mode, monkeypatch):
    monkeypatch.setenv("AWS_RETRY_MODE", mode)
    await fail_with_one_retry(id=BEDROCK)
    assert len(bedrock) == 2


async def test_bedrocks_sdk_waits_as_long_as_the_others(bedrock):
    async with aclosing(Endpoints(Settings())) as endpoints:
        endpoint = await endpoints.get(BEDROCK, None)
    assert endpoint.model.client.meta.config.read_timeout == 24 * 3600


async def test_xais_sdk_adds_no_retries(monkeypatch):
    requests = []

    class Chat(chat_pb2_grpc.ChatServicer):
        async def GetCompletionChunk(self, request, context):
            requests.append(request)
            await context.abort(grpc.StatusCode.UNAVAILABLE, "away")

    server = grpc.aio.server()
    chat_pb2_grpc.add_ChatServicer_to_server(Chat(), server)
    host = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    on_loopback = partial(xai_sdk.AsyncClient, api_host=host, use_insecure_channel=True)
    monkeypatch.setattr("pydantic_ai.providers.xai.AsyncClient", on_loopback)
    await server.start()
    try:
        await fail_with_one_retry(id="xai:grok-mock", api_key_env="MOCK_KEY")
    finally:
        await server.stop(grace=None)
    assert len(requests) == 2
