"""Responses are streamed, and one that goes wrong on the way is asked for again."""

import json
from dataclasses import replace

import msgspec
import pytest

from tests.providers.assignments import assign
from tests.providers.model.alone import Alone, ask
from tests.providers.model.asking import provider_for
from workflow_engine.providers.protocol import Answer

pytestmark = pytest.mark.slow

CHAT, RESPONSES = "openai-chat:mock", "openai:mock"
ANTHROPIC, GOOGLE = "anthropic:claude-mock", "google:gemini-mock"


def requests(mock):
    return sum(mock.stats()["prompts"].values())


def limit_sent(mock):
    body = mock.last_request()["body"]
    return body.get("max_tokens") or body.get("max_completion_tokens")


async def ask_impatiently(mock, prompt, stall_ms, recorder):
    assignment = assign(prompt, model="mock", recorder=recorder)
    call = msgspec.structs.replace(assignment.call, stall_ms=stall_ms)
    async with provider_for(mock) as provider:
        return await provider.answer(replace(assignment, call=call))


@pytest.mark.parametrize("model_id", [CHAT, RESPONSES, ANTHROPIC])
@pytest.mark.parametrize("prompt", ["hi", "[[unstreamed]]"])
async def test_a_stream_is_asked_for_and_a_plain_reply_is_paid_for_once(mock, model_id, prompt):
    assert await ask(mock, prompt, {"id": model_id}) == Answer(f"re: {prompt}")
    assert (mock.last_request()["body"]["stream"], requests(mock)) == (True, 1)


@pytest.mark.parametrize(
    ("model_id", "trouble"),
    [
        *((model_id, "[[cut 1]]") for model_id in (CHAT, RESPONSES, ANTHROPIC, GOOGLE)),
        *((model_id, "[[broken 1]]") for model_id in (CHAT, ANTHROPIC)),
        (CHAT, '[[finish "insufficient_system_resource"]]'),
        (CHAT, '[[inside {"error": {"code": 429, "message": "busy"}}]]'),
        (CHAT, '[[inside {"error": "upstream failed"}]]'),
        (CHAT, '[[inside {"choices": null}]]'),
        (CHAT, '[[status 402]] [[error {"metadata": {"reason": "in_flight_budget_exhausted"}}]]'),
    ],
)
async def test_half_an_answer_or_a_passing_error_is_asked_for_again(mock, model_id, trouble):
    answer = await ask(mock, f"{trouble} [[times 1]]", {"id": model_id})
    assert (answer.value[:4], requests(mock)) == ("re: ", 2)


async def test_a_refusal_inside_a_200_is_not_sent_again(mock):
    failure = await ask(mock, '[[inside {"error": {"code": 400, "message": "no such tool"}}]]')
    assert ("no such tool" in failure.cause, requests(mock)) == (True, 1)


async def test_what_a_broken_response_used_is_counted(mock):
    record = Alone()
    await ask(mock, "[[broken 1]]", {"id": ANTHROPIC}, recorder=record)
    assert record.usage.input_tokens == 20


async def test_a_silent_response_is_dropped_and_sent_again(mock):
    record = Alone()
    assert await ask_impatiently(mock, '[[silent 1]] [[say "ok"]]', 2000, record) == Answer("ok")
    assert record.setbacks[0].cause == "the response was silent for 2 s (stallMs)"


async def test_a_slow_response_that_keeps_coming_is_not_dropped(mock):
    assert isinstance(await ask_impatiently(mock, "[[drip 300]]", 2500, Alone()), Answer)
    assert requests(mock) == 1


@pytest.mark.parametrize(
    ("alias", "limit"),
    [
        ({"id": "anthropic:claude-haiku-4-5"}, 64_000),
        ({"id": "anthropic:claude-opus-4-6"}, 128_000),
        ({}, None),
        ({"max_output_tokens": 500}, 500),
    ],
)
async def test_a_request_may_write_the_models_own_maximum(mock, alias, limit):
    await ask(mock, "hi", alias)
    assert limit_sent(mock) == limit


async def test_a_limit_that_does_not_fit_the_context_is_lowered(mock):
    answer = await ask(mock, '[[context 30000]] [[say "ok"]]', {"max_output_tokens": 100_000})
    assert (answer, limit_sent(mock)) == (Answer("ok"), 25_000)


async def test_a_limit_that_the_credit_does_not_cover_is_lowered(mock):
    error = json.dumps({"message": "This request requires more credits, or fewer max_tokens."})
    assert isinstance(await ask(mock, f"[[status 402]] [[error {error}]] [[times 1]]"), Answer)
    assert limit_sent(mock) == 64_000


async def test_a_models_maximum_is_learnt_once(mock):
    error = json.dumps({"message": "the valid range of max_tokens is [1, 8192]"})
    async with provider_for(mock, max_output_tokens=16_000) as provider:
        for prompt in (f"[[status 400]] [[error {error}]] [[times 1]]", "next"):
            await provider.answer(assign(prompt, model="mock"))
    assert (limit_sent(mock), requests(mock)) == (8000, 3)
