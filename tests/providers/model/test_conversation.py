"""Models that fill their context, loop, are cut off, or answer oddly."""

import json

import pytest
from pydantic_ai import ModelResponse, TextPart, ThinkingPart, ToolDefinition

from tests.providers.assignments import Record
from tests.providers.model.asking import ask
from tests.providers.model.scripted_model import (
    OVERFLOW,
    ScriptedModel,
    says,
    texts,
    turn_of,
    uses,
)
from workflow_engine.providers.model.answers import as_written, text_of
from workflow_engine.providers.protocol import Answer, Failure
from workflow_engine.tools.toolbox import Toolbox
from workflow_engine.tools.toolset import BoundTool

pytestmark = pytest.mark.slow

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
WORDS = {"type": "array", "items": {"type": "string"}}
NESTED = {"type": "object", "properties": {"rows": {"type": "array", "items": COUNT}}}


def read(name):
    return "read_file", {"path": str(name)}


def answers(value):
    return uses(("final_result", value))


def with_context(characters, replies):
    """Returns a script that refuses a larger request, and summarises one that has no tools."""
    replies = iter(replies)

    def script(request):
        if len(json.dumps(request["messages"])) > characters:
            return OVERFLOW
        return next(replies) if "tools" in request else says("my notes")

    return script


@pytest.fixture
def parts(tmp_path):
    for n in range(8):
        (tmp_path / str(n)).write_text(f"a row of part {n}\n" * 400)
    return tmp_path


async def test_old_tool_results_are_shed_from_a_full_context(parts):
    record = Record()
    script = with_context(35_000, [*(uses(read(n)) for n in range(8)), says("done")])
    with ScriptedModel(script) as model:
        assert await ask(model, "the task", folder=parts, recorder=record) == Answer("done")
    results = texts(model.requests[-1], "tool")
    assert "Removed to make room" in results[0]
    assert "part 7" in results[7]
    assert len(record.spent) == 9


async def test_old_images_are_shed_too(tmp_path):
    for n in range(4):
        (tmp_path / f"{n}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes([n]) * 6000)
    script = with_context(30_000, [*(uses(read(f"{n}.png")) for n in range(4)), says("done")])
    with ScriptedModel(script) as model:
        assert await ask(model, "the task", folder=tmp_path) == Answer("done")
    assert json.dumps(model.requests[-1]).count("data:image/png") == 1


async def test_room_is_made_before_a_known_context_overflows(parts):
    for n in range(8):
        (parts / str(n)).write_text(f"a row of part {n}, which is wide and long enough\n" * 900)
    replies = [*(uses(read(n % 8)) for n in range(16)), says("done")]
    with ScriptedModel(replies) as model:
        model.input_tokens = lambda request: len(json.dumps(request)) // 4
        answer = await ask(model, "the task", {"id": "openai-chat:gpt-4o"}, folder=parts)
    assert answer == Answer("done")
    assert 80_000 < max(map(model.input_tokens, model.requests)) < 128_000


async def test_what_cannot_be_shed_is_summarised_and_paid_for(tmp_path):
    writes = [uses(("write_file", {"path": str(n), "content": "x" * 6000})) for n in range(4)]
    record = Record()
    given = {"folder": tmp_path, "rights": frozenset({"write"}), "recorder": record}
    with ScriptedModel(with_context(20_000, [*writes, says("done")])) as model:
        assert await ask(model, "the task", **given) == Answer("done")
    told = "".join(texts(model.requests[-1], "user"))
    assert "the task" in told
    assert "my notes" in told
    assert len(record.spent) == 6
    assert any("my notes" in text for role, text in record.steps if role == "engine")


async def test_results_that_are_too_large_on_their_own_are_cut(parts):
    script = with_context(12_000, [uses(read(0), read(1)), says("done")])
    with ScriptedModel(script) as model:
        assert await ask(model, "the task", folder=parts) == Answer("done")
    assert all("[... cut ...]" in text for text in texts(model.requests[-1], "tool"))


@pytest.mark.parametrize("turns_that_fit", [0, 1])
async def test_a_context_in_which_no_room_can_be_made_fails_the_call(parts, turns_that_fit):
    replies = iter([uses(read(0))] * turns_that_fit)
    with ScriptedModel(lambda _: next(replies, OVERFLOW)) as model:
        failure = await ask(model, "the task", folder=parts)
    assert failure.kind == "limit"
    assert "shorten the prompt" in failure.cause


@pytest.mark.parametrize("cycle", [1, 3])
async def test_a_model_that_loops_is_told_and_then_stopped(tmp_path, cycle):
    with ScriptedModel(lambda request: uses(read(turn_of(request) % cycle))) as model:
        failure = await ask(model, "the task", folder=tmp_path)
    is_told = ["You keep making" in json.dumps(request) for request in model.requests]
    assert is_told == [False] * (5 + cycle) + [True] * 7
    assert failure.kind == "limit"


async def test_sixty_different_failing_calls_do_not_end_an_agent(tmp_path):
    with ScriptedModel([*(uses(read(n)) for n in range(60)), says("done")]) as model:
        assert await ask(model, "the task", folder=tmp_path) == Answer("done")


async def test_one_call_whose_result_changes_is_no_loop(tmp_path):
    def script(request):
        (tmp_path / "progress").write_text(str(turn_of(request)))
        return uses(read("progress")) if turn_of(request) < 15 else says("done")

    with ScriptedModel(script) as model:
        assert await ask(model, "the task", folder=tmp_path) == Answer("done")


async def test_an_answer_in_the_last_allowed_turn_counts(tmp_path):
    with ScriptedModel([uses(read(0)), says("done")]) as model:
        assert await ask(model, "the task", folder=tmp_path, max_turns=2) == Answer("done")


async def test_max_cost_needs_a_price():
    with ScriptedModel([says("done")]) as model:
        failure = await ask(model, "the task", max_cost=1.0)
    assert "`prices`" in failure.cause
    assert model.requests == []


@pytest.mark.parametrize(
    "arguments", ['{"path": "a", "content": "cu', {"path": "a", "content": ""}]
)
async def test_a_cut_off_tool_call_is_reported_and_not_run(tmp_path, arguments):
    with ScriptedModel([uses(("write_file", arguments), finish="length"), says("done")]) as model:
        answer = await ask(model, "the task", folder=tmp_path, rights=frozenset({"write"}))
    assert answer == Answer("done")
    assert "cut off" in texts(model.requests[1], "tool")[0]
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize("blank", [None, "", "\n\n"])
async def test_a_blank_turn_is_asked_for_again(blank):
    replies = iter([says(blank), says("done")])
    with ScriptedModel(lambda _: next(replies)) as model:
        assert await ask(model, "the task") == Answer("done")


@pytest.mark.parametrize(
    ("schema", "reply", "value"),
    [
        (WORDS, answers({"value": '["a", "[1]"]'}), ["a", "[1]"]),
        (WORDS, answers(["a"]), ["a"]),
        (WORDS, answers({"items": ["a"]}), ["a"]),
        (NESTED, answers({"rows": json.dumps(['{"n": 1}'])}), {"rows": [{"n": 1}]}),
        (COUNT, answers({"answer": {"n": 1}}), {"n": 1}),
        (COUNT, answers(json.dumps('{"n": 1}')), {"n": 1}),
        (COUNT, says('{"n": 1}'), {"n": 1}),
        (COUNT, says('Here it is:\n```json\n{"n": 1}\n```\nDone.'), {"n": 1}),
        (COUNT, says('{"name": "final_result", "arguments": {"n": 1}}'), {"n": 1}),
        ({"type": ["string", "array"]}, answers({"value": "[1]"}), "[1]"),
    ],
)
async def test_an_odd_wrapping_with_one_reading_costs_no_turn(schema, reply, value):
    with ScriptedModel([reply]) as model:
        assert await ask(model, "the task", schema=schema) == Answer(value)
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("schema", "reply"),
    [
        (COUNT, says('Either:\n{"n": 1}\nor:\n{"n": 2}')),
        (COUNT, answers({"error": {"n": 1}})),
        ({"type": "array"}, says("I cannot tell, see [1].")),
    ],
)
async def test_an_answer_without_one_reading_is_not_guessed_at(schema, reply):
    with ScriptedModel([reply]) as model:
        failure = await ask(model, "the task", schema=schema)
    assert isinstance(failure, Failure)
    assert (failure.kind, len(model.requests)) == ("invalid", 3)


@pytest.mark.parametrize("drafts", [[{"n": 1}], [{"n": "one"}, {"n": 1}], ['{"n": ', {"n": 1}]])
async def test_tools_beside_an_answer_still_run(tmp_path, drafts):
    write = ("write_file", {"path": "a", "content": "text"})
    record = Record()
    given = {"folder": tmp_path, "rights": frozenset({"write"}), "recorder": record}
    with ScriptedModel([uses(("final_result", draft), write) for draft in drafts]) as model:
        assert await ask(model, "the task", schema=COUNT, **given) == Answer({"n": 1})
        assert await ask(model, "the task", schema=COUNT, **given) == Answer({"n": 1})
    assert len(model.requests) == len(drafts)
    assert {"paths": ["a"]} in record.marks


@pytest.mark.parametrize(
    "text", ["Models write <think>their plan</think> first.\n", " ```json\n{}\n```", "a </think> b"]
)
async def test_an_answers_text_is_not_altered(text):
    with ScriptedModel([says(text)]) as model:
        assert await ask(model, "the task") == Answer(text)


def test_only_tagged_text_before_the_answer_is_reasoning():
    tagged = ThinkingPart("plan", id="content")
    response = ModelResponse([tagged, TextPart("Write "), tagged, TextPart(".")])
    assert text_of(as_written(response, ("<t>", "</t>"))) == "Write <t>plan</t>."


async def test_a_schema_with_keys_that_vendors_refuse_is_wrapped():
    schema = {"type": "object", "properties": {"file name": {"type": "string"}}}
    with ScriptedModel([answers({"value": {"file name": "a"}})]) as model:
        assert await ask(model, "the task", schema=schema) == Answer({"file name": "a"})
    [tool] = model.requests[0]["tools"]
    assert list(tool["function"]["parameters"]["properties"]) == ["value"]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "anyOf": [{"$ref": "#/$defs/count"}], "$defs": {"count": COUNT}},
        {"type": "object", "anyOf": [{"$ref": "#/nowhere"}]},
        {"type": "object", "properties": {"n": {}, "$filter": {}}},
    ],
)
async def test_a_tool_whose_parameters_vendors_refuse_is_wrapped(monkeypatch, schema):
    async def echo(arguments):
        return json.dumps(arguments)

    async def bound_tools(*_):
        return [BoundTool(ToolDefinition(name="odd", parameters_json_schema=schema), echo)]

    monkeypatch.setattr(Toolbox, "bound_tools", bound_tools)
    with ScriptedModel([uses(("odd", {"value": {"n": 1}})), says("done")]) as model:
        await ask(model, "the task")
    parameters = model.requests[0]["tools"][0]["function"]["parameters"]
    assert list(parameters["properties"]) == ["value"]
    assert "anyOf" not in parameters
    assert '{"n": 1}' in texts(model.requests[1], "tool")[0]
