import json
from pathlib import Path
from typing import Any

import pytest

from tests.providers.assignments import Record, assign
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.settings import Settings
from workflow_engine.machine.secrets import MASK
from workflow_engine.providers.command import Command
from workflow_engine.providers.protocol import Answer, Failure


async def sh(prompt: str, **given: Any) -> Answer | Failure:
    provider = Command(Settings(), {"command": ["sh"], "pass_env": ["WANTED_TOKEN"]})
    return await provider.answer(assign(prompt, **given))


async def test_stdout_is_the_answer_and_stderr_is_noted(tmp_path: Path) -> None:
    record = Record()
    answer = await sh("pwd -P; echo é >&2", folder=tmp_path, recorder=record)
    assert (answer, record.notes) == (Answer(str(tmp_path)), [("stderr", "é")])


async def test_a_non_zero_exit_fails_with_what_was_said() -> None:
    failure = await sh("echo partial; echo broke >&2; exit 4")
    assert failure == Failure("sh exited with code 4: broke", "partial\n")


async def test_the_program_can_read_which_call_it_serves() -> None:
    answer = await sh('echo "$WORKFLOW_RUN_ID|$WORKFLOW_SEQ|$WORKFLOW_LABEL|$WORKFLOW_PHASE"')
    assert answer == Answer("run-1|7|a label|")


async def test_with_a_schema_stdout_is_json() -> None:
    schema = {"type": "object"}
    assert await sh('echo "$WORKFLOW_SCHEMA"', schema=schema) == Answer(schema)


@pytest.mark.parametrize("text", ["prose", "NaN", "[" * 5000], ids=["prose", "NaN", "deep"])
async def test_what_is_not_json_fails_with_its_text(text: str) -> None:
    failure = await sh(f"echo {json.dumps(text)}", schema=True)
    assert isinstance(failure, Failure)
    assert failure.raw == f"{text}\n"


async def test_only_an_answer_over_the_limit_fails() -> None:
    assert await sh("seq 1000 >&2; printf 12345", max_answer_bytes=5) == Answer("12345")
    assert isinstance(await sh("printf 123456", max_answer_bytes=5), Failure)


async def test_only_the_secrets_that_are_named_are_passed(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("WANTED_TOKEN", "wanted")
    monkeypatch.setenv("OTHER_TOKEN", "other")
    assert await sh('echo "$WANTED_TOKEN,$OTHER_TOKEN"') == Answer("wanted,")


async def test_a_missing_program_cannot_start() -> None:
    with pytest.raises(WorkflowError, match="no-such-program") as raised:
        await Command(Settings(), {"command": ["no-such-program"]}).answer(assign())
    assert raised.value.code == ErrorCode.AGENT_START


async def test_secrets_are_masked_in_a_transcript_and_a_failure(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    monkeypatch.setenv("WANTED_TOKEN", "dummy-token-1234")
    record = Record()
    failure = await sh("echo $WANTED_TOKEN; echo $WANTED_TOKEN >&2; exit 1", recorder=record)
    assert failure == Failure(f"sh exited with code 1: {MASK}", f"{MASK}\n")
    assert record.notes == [("stderr", MASK)]
