from contextlib import nullcontext

import pytest

from tests.providers.assignments import Record
from tests.providers.model.asking import ask
from workflow_engine.core.errors import ErrorCode, WorkflowError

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
