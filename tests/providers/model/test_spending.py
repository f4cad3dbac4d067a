import json
from contextlib import nullcontext

import pytest
from pydantic_ai import ModelRequest, ModelResponse, TextPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.usage import RequestUsage

from tests.providers.assignments import Record
from tests.providers.model.asking import ask
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.model_settings import ModelAlias
from workflow_engine.providers.model.metering import max_input_tokens
from workflow_engine.providers.prices import prices_of

PRICED = {"prices": {"input": 2, "output": 10}}


class NearlySpent(Record):
    def permit(self, demand):
        return nullcontext(1024)


async def test_an_alias_sets_its_own_prices(mock):
    record = Record()
    await ask(mock, "hi", PRICED | {"id": "openai-chat:gpt-4o"}, recorder=record)
    assert record.usage.cost_usd == pytest.approx(70e-6)


async def test_a_model_that_answers_under_another_name_costs_what_its_id_does(mock):
    plain, renamed = Record(), Record()
    alias = {"id": "openai-chat:gpt-4o"}
    await ask(mock, "hi", alias, recorder=plain)
    await ask(mock, '[[reply {"model": "our-deployment"}]]', alias, recorder=renamed)
    assert renamed.usage.cost_usd == pytest.approx(plain.usage.cost_usd)


async def test_a_response_without_usage_counts_a_token_for_each_byte(mock):
    record = Record()
    prompt = f'[[reply {{"usage": null}}]] {"x" * 2000}'
    await ask(mock, prompt, PRICED | {"max_output_tokens": 1500}, recorder=record)
    used = record.usage
    assert used.input_tokens >= len(prompt)
    assert used.output_tokens == 1500
    assert used.cost_usd == pytest.approx(used.input_tokens * 2e-6 + 0.015)
    assert record.notes == [("engine", "A response gave no usage. Its bytes count as tokens.")]


@pytest.mark.parametrize(
    ("prompt", "kept"),
    [("[[fail]]", []), ('[[finish "length"]] [[say "So far"]]', [("assistant", "So far")])],
)
async def test_a_budget_with_too_little_left_for_an_answer_is_spent(mock, prompt, kept):
    record = NearlySpent()
    with pytest.raises(WorkflowError) as raised:
        await ask(mock, prompt, recorder=record)
    assert raised.value.code == ErrorCode.BUDGET_EXCEEDED
    assert mock.last_request()["body"]["max_completion_tokens"] == 1024
    assert record.notes == kept


CACHED = {
    "input_tokens": 1000,
    "cache_read_input_tokens": 20_000,
    "cache_creation_input_tokens": 7000,
    "cache_creation": {"ephemeral_5m_input_tokens": 3000, "ephemeral_1h_input_tokens": 4000},
    "output_tokens": 500,
}


@pytest.mark.parametrize(
    ("alias", "read_price"),
    [
        ({"id": "anthropic:claude-sonnet-4-6"}, 0.3),
        ({"id": "anthropic:claude-sonnet-4-6", "answers_as": "our-deployment"}, 0.3),
        ({"id": "anthropic:own", "prices": {"input": 3, "output": 15}}, 0.3),
        ({"id": "anthropic:own", "prices": {"input": 3, "output": 15, "cache_read": 0}}, 0),
    ],
)
async def test_cached_tokens_are_counted_and_priced(mock, alias, read_price):
    record, alias = Record(), dict(alias)
    reply = {"usage": CACHED, "model": alias.pop("answers_as", "claude-sonnet-4-6")}
    await ask(mock, f"[[reply {json.dumps(reply)}]]", alias, recorder=record)
    used = record.usage
    assert (used.input_tokens, used.cache_read_tokens) == (28_000, 20_000)
    assert used.cache_write_tokens == 7000
    bill = 1000 * 3 + 20_000 * read_price + 3000 * 3.75 + 4000 * 6 + 500 * 15
    assert used.cost_usd == pytest.approx(bill / 1e6)


def test_input_is_estimated_from_the_last_count_and_the_new_bytes():
    counted = RequestUsage(input_tokens=25_000, output_tokens=100)
    messages = [
        ModelRequest.user_text_prompt("x" * 100_000),
        ModelResponse([TextPart("read")], usage=counted),
        ModelRequest.user_text_prompt("y" * 2000),
    ]
    assert max_input_tokens(messages[:1], ModelRequestParameters()) > 100_000
    assert 27_100 < max_input_tokens(messages, ModelRequestParameters()) < 27_600


def test_a_short_request_is_not_reserved_at_the_price_of_a_long_one():
    alias = ModelAlias(id="anthropic:claude-sonnet-4-5")
    assert prices_of(alias, 150_000).input == pytest.approx(3)
    assert prices_of(alias, 200_001).input == pytest.approx(6)
