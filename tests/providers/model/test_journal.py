"""A conversation goes on from its saved turns."""

import json
import subprocess
import sys
from dataclasses import dataclass

import pytest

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
from workflow_engine.providers.model.journal import TurnJournal
from workflow_engine.providers.protocol import Answer, Feedback

pytestmark = pytest.mark.slow

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
WRITING = frozenset({"write"})
READ = ("read_file", {"path": "a.txt"})
REWRITE = ("write_file", {"path": "./a.txt", "content": "new"})
COMMAND = ("run_command", {"command": "echo ran >> log"})


class Stopped(Exception):
    pass


@dataclass
class Stopping(Record):
    """Raises once it has saved `stop_at` turns, as if its worker had died there."""

    stop_at: int | None = None

    async def save(self, turn, **marks):
        await super().save(turn, **marks)
        if len(self.saved) == self.stop_at:
            raise Stopped


def in_order(replies):
    left = iter(replies)
    return lambda _: next(left)


async def ask_with_stops(model, record, **given):
    """Starts a new provider after every saved turn."""
    while True:
        record.stop_at = len(record.saved) + 1
        try:
            return await ask(model, "the task", recorder=record, **given)
        except Stopped:
            continue


async def stop_after(turns, model, **given):
    record = Stopping(stop_at=turns)
    with pytest.raises(Stopped):
        await ask(model, "the task", recorder=record, **given)
    return record


@pytest.mark.parametrize("mode", ["tool", "native", "prompted"])
async def test_a_conversation_stopped_at_every_turn_sends_the_same_requests(tmp_path, mode):
    script = [
        uses(READ, ("no_such_tool", {}), ("read_file", '{"path": ')),
        says(None),
        uses(("edit_file", {"path": "a.txt", "old_text": "old", "new_text": "older"})),
        uses(("write_file", '{"path": "b.txt", "content": "cut'), finish="length"),
        uses(REWRITE),
        *[uses(READ)] * 7,
        uses(("final_result", {"n": "one"})) if mode == "tool" else says('{"n": "one"}'),
        uses(("final_result", {"n": 1})) if mode == "tool" else says('{"n": 1}'),
    ]
    given = {"alias": {"output_mode": mode}, "schema": COUNT, "instructions": "Be brief."}
    given |= {"folder": tmp_path, "rights": WRITING}
    with ScriptedModel(in_order(script)) as whole, ScriptedModel(in_order(script)) as stopped:
        (tmp_path / "a.txt").write_text("old")
        assert await ask(whole, "the task", **given) == Answer({"n": 1})
        (tmp_path / "a.txt").write_text("old")
        assert await ask_with_stops(stopped, Stopping(), **given) == Answer({"n": 1})
    assert len(whole.requests) == len(script)
    assert stopped.requests == whole.requests
    assert (tmp_path / "a.txt").read_text() == "new"


async def test_an_image_that_a_tool_showed_is_sent_again_as_it_was(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    script = [uses(("read_file", {"path": "a.png"})), says("done")]
    record = Stopping()
    with ScriptedModel(script) as whole, ScriptedModel(script) as stopped:
        await ask(whole, "the task", folder=tmp_path)
        await ask_with_stops(stopped, record, folder=tmp_path)
    assert "data:image/png" in json.dumps(whole.requests[1])
    assert stopped.requests == whole.requests
    assert ("tool-result", "[image/png]") in record.steps


async def test_compaction_is_not_done_again(tmp_path):
    (tmp_path / "a.txt").write_text("a line of a long file\n" * 300)

    def script():
        replies = [uses(READ)] * 3 + [uses(("list_files", {"glob": "x" * 9000}))] * 3
        replies = iter([*replies, says("done")])
        return lambda request: (
            OVERFLOW
            if len(json.dumps(request["messages"])) > 22_000
            else (next(replies) if "tools" in request else says("notes"))
        )

    record = Stopping()
    with ScriptedModel(script()) as whole, ScriptedModel(script()) as stopped:
        assert await ask(whole, "the task", folder=tmp_path) == Answer("done")
        assert await ask_with_stops(stopped, record, folder=tmp_path) == Answer("done")
    assert {"shed", "summary"} < {turn["kind"] for turn in record.saved}
    assert stopped.requests == whole.requests


@pytest.mark.parametrize(
    ("reply", "given", "requests", "kind"),
    [
        (uses(("final_result", {"n": "one"})), {"schema": COUNT}, 3, "invalid"),
        (uses(READ), {"max_turns": 4}, 4, "limit"),
        (
            uses(READ),
            {"max_cost": 2.5, "alias": {"prices": {"input": 1e5, "output": 0}}},
            3,
            "limit",
        ),
        (uses(READ), {}, 13, "limit"),
    ],
)
async def test_limits_count_the_whole_conversation(tmp_path, reply, given, requests, kind):
    with ScriptedModel([reply]) as model:
        failure = await ask_with_stops(model, Stopping(), folder=tmp_path, **given)
    assert (failure.kind, len(model.requests)) == (kind, requests)


async def test_each_message_is_saved_once_with_its_effects(tmp_path):
    (tmp_path / "a.txt").write_text("needle")
    record = Record()
    given = {"folder": tmp_path, "rights": frozenset({"write", "host"}), "recorder": record}
    with ScriptedModel([uses(READ), uses(REWRITE), uses(COMMAND), says("done")]) as model:
        await ask(model, "the task", instructions="Be brief.", **given)
    stored = json.dumps(record.saved)
    assert [stored.count(text) for text in ("needle", "the task", "Be brief")] == [1, 0, 0]
    assert model.base_url not in stored
    assert record.marks == [
        {},
        {},
        {},
        {"paths": ["a.txt"]},
        {},
        {"acted": True},
        {"is_answer": True},
    ]


async def test_a_saved_response_keeps_the_counts_that_budgets_reserve_by():
    record = Record()
    with ScriptedModel([says("done")]) as model:
        await ask(model, "the task", recorder=record)
    used = TurnJournal("the task", record).response.usage
    assert (used.input_tokens, used.output_tokens) == (10, 5)


async def test_a_command_that_was_cut_off_is_reported_and_a_file_tool_runs_again(tmp_path):
    given = {"folder": tmp_path, "rights": frozenset({"write", "host"})}
    with ScriptedModel([uses(REWRITE, COMMAND), uses(COMMAND), says("done")]) as model:
        record = await stop_after(1, model, **given)
        assert await ask(model, "the task", recorder=record, **given) == Answer("done")
    wrote, command = texts(model.requests[1], "tool")
    assert "Wrote" in wrote
    assert "its outcome is unknown" in command
    assert (tmp_path / "log").read_text() == "ran\n"


async def test_a_write_that_was_cut_off_after_it_took_effect_succeeds(tmp_path):
    given = {"folder": tmp_path, "rights": WRITING}
    with ScriptedModel([uses(REWRITE), says("done")]) as model:
        record = await stop_after(1, model, **given)
        (tmp_path / "a.txt").write_text("new")
        await ask(model, "the task", recorder=record, **given)
    assert "Wrote" in texts(model.requests[1], "tool")[0]


async def test_a_file_that_changed_since_it_was_read_must_be_read_again(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    given = {"folder": tmp_path, "rights": WRITING}
    with ScriptedModel([uses(READ), uses(REWRITE), says("done")]) as model:
        record = await stop_after(2, model, **given)
        (tmp_path / "a.txt").write_text("theirs")
        await ask(model, "the task", recorder=record, **given)
    assert "read it first" in texts(model.requests[2], "tool")[1]
    assert (tmp_path / "a.txt").read_text() == "theirs"


@pytest.mark.parametrize("schema", [None, COUNT])
async def test_feedback_continues_a_conversation_that_had_its_answer(schema):
    def script(request):
        answer = {"n": turn_of(request)}
        return uses(("final_result", answer)) if schema else says(json.dumps(answer))

    record = Record()
    with ScriptedModel(script) as model:
        first = await ask(model, "the task", schema=schema, recorder=record)
        assert await ask(model, "the task", schema=schema, recorder=record) == first
        record.saved.append(Feedback("The tests fail."))
        second = await ask(model, "the task", schema=schema, recorder=record)
    assert second == Answer({"n": 1} if schema else '{"n": 1}')
    _, request = model.requests
    assert request["messages"][-1] == {"role": "user", "content": "The tests fail."}
    assert len(texts(request, "tool")) == bool(schema)


async def test_feedback_waits_for_the_results_of_tools(tmp_path):
    with ScriptedModel([uses(READ), uses(READ), says("done")]) as model:
        record = await stop_after(1, model, folder=tmp_path)
        record.saved.append(Feedback("Ignored files are gone."))
        await ask(model, "the task", recorder=record, folder=tmp_path)
    roles = [message["role"] for message in model.requests[-1]["messages"]]
    assert roles[-5:] == ["assistant", "tool", "user", "assistant", "tool"]


async def test_an_error_from_the_engine_passes_through(tmp_path):
    class Parking(Record):
        def permit(self, demand):
            if self.saved:
                raise Stopped
            return super().permit(demand)

    with ScriptedModel([uses(READ)]) as model, pytest.raises(Stopped):
        await ask(model, "the task", recorder=Parking(), folder=tmp_path)


def test_a_client_reads_turns_without_the_model_library():
    check = "import sys, workflow_engine.providers.model.transcript; print(*sys.modules)"
    assert "pydantic_ai" not in subprocess.check_output([sys.executable, "-c", check], text=True)
