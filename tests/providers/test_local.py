"""These run a real model. The first time, they download it and llama.cpp."""

import asyncio
from contextlib import aclosing
from pathlib import Path

import httpx2
import psutil
import pytest

from tests.providers.assignments import Record, assign
from tests.support.waiting import is_gone, until
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.settings import Settings
from workflow_engine.providers.local import prepare
from workflow_engine.providers.local.prepare import find_weights, prepare_local_model
from workflow_engine.providers.model.provider import ModelProvider
from workflow_engine.providers.protocol import Answer

SMALLEST = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"
YES_OR_NO = {"type": "array", "items": {"enum": ["yes", "no"]}, "minItems": 1, "maxItems": 1}

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def servers() -> list[psutil.Process]:
    children = psutil.Process().children()
    return [each for each in children if not is_gone(each.pid) and each.name() == "llama-server"]


@pytest.mark.long
async def test_one_server_gives_real_answers_behind_its_key_and_stops(tmp_path: Path) -> None:
    record = Record()
    async with aclosing(ModelProvider(Settings(), {})) as provider:
        text, value = await asyncio.gather(
            provider.answer(assign(QUESTION, model=SMALLEST, folder=tmp_path, recorder=record)),
            provider.answer(assign("Is water wet?", model=SMALLEST, schema=YES_OR_NO)),
        )
        [server] = servers()
        [address] = [each.laddr for each in server.net_connections() if each.status == "LISTEN"]
        async with httpx2.AsyncClient(trust_env=False) as client:
            keyless = await client.post(f"http://127.0.0.1:{address[1]}/completion", json={})
    assert isinstance(text, Answer) and "Paris" in text.value
    assert value in (Answer(["yes"]), Answer(["no"]))
    assert record.usage.output_tokens > 0 and record.usage.cost_usd == 0
    assert (address[0], keyless.status_code) == ("127.0.0.1", 401)
    await until(lambda: is_gone(server.pid))


@pytest.mark.long
async def test_each_of_several_calls_has_the_whole_context(monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_CTX_SIZE", "256")
    settings = Settings(models={"tiny": {"id": SMALLEST, "max_retries": 0}})
    prompts = [f"{word * 150} Is water wet?" for word in (" red", " green", " blue")]
    async with aclosing(ModelProvider(settings, {})) as provider:
        questions = [assign(prompt, model="tiny", schema=YES_OR_NO) for prompt in prompts]
        replies = await asyncio.gather(*map(provider.answer, questions))
    assert all(isinstance(reply, Answer) for reply in replies), replies


@pytest.mark.long
async def test_a_server_that_died_is_started_again() -> None:
    model = f"local:{await find_weights(SMALLEST, print)}"
    question = assign("Is water wet?", model=model, schema=YES_OR_NO)
    async with aclosing(ModelProvider(Settings(), {})) as provider:
        await provider.answer(question)
        [server] = servers()
        server.kill()
        assert isinstance(await provider.answer(question), Answer)


@pytest.mark.long
async def test_a_prepared_model_is_ready_without_a_word() -> None:
    said: list[str] = []
    await prepare_local_model(SMALLEST, print)
    await prepare_local_model(SMALLEST, said.append)
    assert said == []


@pytest.mark.long
async def test_a_file_that_is_no_model_cannot_start(tmp_path: Path) -> None:
    (file := tmp_path / "notes.gguf").write_text("not a model")
    async with aclosing(ModelProvider(Settings(), {})) as provider:
        with pytest.raises(WorkflowError, match="could not serve") as raised:
            await provider.answer(assign(model=f"local:{file}"))
    assert raised.value.code == ErrorCode.AGENT_START


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("local:models/missing.gguf", "neither a GGUF file"),
        ("local:distilbert/distilgpt2", "only models of the SmolLM2 family"),
    ],
)
async def test_what_cannot_be_served_is_refused(name: str, fault: str) -> None:
    with pytest.raises(WorkflowError, match=fault):
        await prepare_local_model(name, pytest.fail)


async def test_a_missing_extra_is_named(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(prepare, "_EXTRA", ("not_installed",))
    with pytest.raises(WorkflowError, match=r"workflow-engine\[local\]"):
        await prepare_local_model("local:owner/name", pytest.fail)
