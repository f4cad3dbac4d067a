import asyncio
import json
from pathlib import Path
from typing import Any

import pytest

from tests.providers.assignments import Record, assign
from tests.providers.model.asking import ask, provider_for
from tests.support.model_server import MockModel
from tests.support.waiting import until
from workflow_engine.core.results import Usage
from workflow_engine.core.schemas import Schema
from workflow_engine.providers.protocol import Answer, Failure

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
NESTED_LISTS = {"type": "array", "items": {"$ref": "#"}}
READ = '[[use ["read_file", {"path": "a.txt"}]]]'
VENDORS = [
    "openai-chat:gpt-4o",
    "openai:gpt-6-luna",
    "anthropic:claude-haiku-4-5",
    "google:gemini-3.1-flash-lite",
]


async def test_text_comes_back_with_its_usage(mock: MockModel) -> None:
    record = Record()
    assert await ask(mock, "héllo", recorder=record) == Answer("re: héllo")
    assert record.spent == [("openai-chat:mock", Usage(input_tokens=10, output_tokens=5))]
    assert record.notes == []


@pytest.mark.parametrize("model_id", VENDORS)
async def test_each_vendor_answers_at_a_known_price(
    mock: MockModel, model_id: str, tmp_path: Path
) -> None:
    record = Record()
    given = {"recorder": record, "folder": tmp_path, "effort": "high"}
    assert await ask(mock, "hi", {"id": model_id}, **given) == Answer("re: hi")
    assert (record.usage.input_tokens, record.usage.output_tokens) == (10, 5)
    assert 0 < (record.usage.cost_usd or 0) < 0.001


async def test_instructions_and_effort_reach_the_model(mock: MockModel) -> None:
    await ask(mock, "hi", {"id": "openai-chat:gpt-6-luna"}, instructions="Be brief.", effort="low")
    body = mock.last_request()["body"]
    assert body["messages"][0]["content"] == "Be brief."
    assert body["reasoning_effort"] == "low"


@pytest.mark.parametrize("effort", ["low", "max"])
async def test_thinking_leaves_room_for_the_answer(mock: MockModel, effort: str) -> None:
    await ask(mock, "hi", {"id": "anthropic:claude-haiku-4-5"}, effort=effort, schema=COUNT)
    body = mock.last_request()["body"]
    assert body["thinking"]["budget_tokens"] < body["max_tokens"] == 64_000


@pytest.mark.parametrize(("alias", "most"), [({}, None), ({"max_output_tokens": 99}, 99)])
async def test_a_model_with_no_known_output_limit_gets_one_only_from_its_alias(
    mock: MockModel, alias: dict[str, Any], most: int | None
) -> None:
    await ask(mock, "hi", alias)
    assert mock.last_request()["body"].get("max_completion_tokens") == most


@pytest.mark.parametrize("mode", ["tool", "native"])
@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (COUNT, {"n": 1, "more": [1.5]}),
        ({"type": "boolean"}, False),
        ({"type": "null"}, None),
        (True, "anything"),
        (NESTED_LISTS, [[], [[]]]),
        ({"$defs": {"c": COUNT}, "anyOf": [{"$ref": "#/$defs/c"}, False]}, {"n": 2}),
    ],
    ids=str,
)
async def test_any_schema_gives_its_value(
    mock: MockModel, mode: str, schema: Schema, value: Any
) -> None:
    given = json.dumps({"value": None} if value is None else value)
    assert await ask(mock, f"[[json {given}]]", {"output_mode": mode}, schema=schema) == Answer(
        value
    )


@pytest.mark.parametrize("model_id", VENDORS)
async def test_each_vendor_is_shown_a_recursive_schema(mock: MockModel, model_id: str) -> None:
    tree = {"type": "object", "properties": {"twigs": {"type": "array", "items": {"$ref": "#"}}}}
    await ask(mock, "hi", {"id": model_id}, schema=tree)
    assert "twigs" in json.dumps(mock.last_request()["body"])


async def test_a_model_without_tools_is_asked_for_json_in_words(
    mock: MockModel, tmp_path: Path
) -> None:
    answer = await ask(mock, '[[json {"n": 1}]]', {"tools": False}, schema=COUNT, folder=tmp_path)
    body = mock.last_request()["body"]
    assert answer == Answer({"n": 1})
    assert "tools" not in body
    assert '"required": ["n"]' in "".join(message["content"] for message in body["messages"])


@pytest.mark.parametrize("mode", ["tool", "native"])
@pytest.mark.parametrize("draft", ['{"n": "one"}', '{"n": 1, "x": NaN}'])
async def test_a_wrong_answer_is_corrected_in_the_same_turn(
    mock: MockModel, mode: str, draft: str
) -> None:
    record = Record()
    prompt = f'[[draft {draft}]] [[json {{"n": 1}}]]'
    answer = await ask(mock, prompt, {"output_mode": mode}, schema=COUNT, recorder=record)
    assert answer == Answer({"n": 1})
    assert [role for role, _ in record.steps] == ["assistant", "retry", "assistant"]
    assert record.usage.output_tokens == 10


async def test_an_answer_that_never_fits_fails_with_its_text_and_tokens(mock: MockModel) -> None:
    record = Record()
    failure = await ask(mock, '[[json {"n": "one"}]]', schema=COUNT, recorder=record)
    assert isinstance(failure, Failure)
    assert '"one" is not of type "integer"' in failure.cause
    assert failure.raw == '{"n":"one"}'
    assert record.usage.output_tokens == 15


async def test_prose_is_no_structured_answer(mock: MockModel) -> None:
    failure = await ask(mock, "prose", schema=COUNT)
    assert isinstance(failure, Failure)
    assert failure.raw == "re: prose"


async def test_a_draft_that_cannot_be_sent_back_fails_only_its_call(mock: MockModel) -> None:
    failure = await ask(mock, r'[[say "cut \ud83d"]]', schema=COUNT)
    assert isinstance(failure, Failure)
    assert failure.raw == "cut \ud83d"


async def test_a_garbled_tool_call_is_asked_for_again(mock: MockModel) -> None:
    prompt = '[[reply {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}]]'
    record = Record()
    await ask(mock, prompt, {"id": "google:gemini-mock"}, recorder=record)
    assert len(record.spent) == 3


async def test_nothing_is_spent_on_the_schema_false(mock: MockModel) -> None:
    assert isinstance(await ask(mock, "hi", schema=False), Failure)
    assert mock.stats()["prompts"] == {}


@pytest.mark.parametrize(
    ("reason", "cause", "kind"),
    [("length", "cut off", "limit"), ("content_filter", "filter", "refused")],
)
async def test_an_unfinished_answer_fails_with_its_text(
    mock: MockModel, reason: str, cause: str, kind: str
) -> None:
    record = Record()
    failure = await ask(mock, f'[[finish "{reason}"]] [[say "So far"]]', recorder=record)
    assert isinstance(failure, Failure)
    assert cause in failure.cause
    assert failure.kind == kind
    assert (failure.raw, record.usage.output_tokens) == ("So far", 5)


@pytest.mark.parametrize("text", ["", " "])
async def test_an_empty_answer_fails(mock: MockModel, text: str) -> None:
    assert isinstance(await ask(mock, f'[[say "{text}"]]'), Failure)


async def test_tool_calls_and_their_results_are_steps(mock: MockModel, tmp_path: Path) -> None:
    (tmp_path / "a.txt").write_text("needle")
    record = Record()
    answer = await ask(mock, f'{READ} [[say "done"]]', folder=tmp_path, recorder=record)
    said, call, (role, result), _ = record.steps
    assert answer == Answer("done")
    assert said == ("assistant", "Let me look.")
    assert call == ("tool-call", 'read_file {"path":"a.txt"}')
    assert role == "tool-result"
    assert "needle" in result


async def test_cancelling_hangs_up_and_keeps_the_tokens(mock: MockModel, tmp_path: Path) -> None:
    record = Record()
    prompt = f"{READ} [[rounds 99]] [[sleep 300]]"
    call = asyncio.create_task(ask(mock, prompt, folder=tmp_path, recorder=record))
    await until(lambda: record.spent and mock.stats()["open"])
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until(lambda: mock.stats()["open"] == 0)
    assert record.usage.output_tokens >= 5


@pytest.mark.long
async def test_requests_are_not_held_back_by_a_pool(mock: MockModel) -> None:
    async with provider_for(mock) as provider:
        calls = (provider.answer(assign("[[gather 200]]", model="mock")) for _ in range(200))
        assert await asyncio.gather(*calls) == [Answer("re: [[gather 200]]")] * 200
