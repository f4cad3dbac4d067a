"""What every provider promises, with the real programs against a mock endpoint."""

import json
from pathlib import Path

import psutil
import pytest

from tests.providers.coding.subjects import ALL, CODING, EVERY_RIGHT, WITH_MODELS, Subject, on
from tests.support.mock_vendors import Refuse, Say, Use
from tests.support.provider_lab import KEY
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.schemas import mismatch
from workflow_engine.providers.protocol import Answer, Failure

pytestmark = [pytest.mark.linux, pytest.mark.timeout(600)]  # The first test installs the programs.

NOTHING_USEFUL = Use("list_files", {})


@on(*ALL, is_essential=True)
def test_a_prompt_gets_its_answer_and_its_tokens_are_counted(subject: Subject) -> None:
    text = '/help --version "Grüße" 😀\nsecond line'
    result = subject.ask(Say(text), prompt=text, instructions="Rhyme {{always}}. 😀")

    assert result.outcome == Answer(text)
    if subject.kind in WITH_MODELS:
        assert json.dumps(text, ensure_ascii=False)[1:-1] in result.exchange.text
        assert "Rhyme {{always}}. 😀" in result.exchange.text
        assert result.exchange.keys == {KEY}
        assert (result.record.usage.input_tokens, result.record.usage.output_tokens) == (10, 5)
        [model] = {model for model, _ in result.record.spent}
        assert model and model.endswith(result.exchange.bodies[0]["model"])


@on(*ALL)
def test_an_answer_fits_any_schema_and_a_wrong_draft_is_corrected(subject: Subject) -> None:
    schema = {
        "type": "array",
        "minItems": 1,
        "items": {"$ref": "#/$defs/finding"},
        "$defs": {"finding": {"properties": {"level": {"enum": [1, 2]}}, "required": ["level"]}},
    }
    value = [{"level": 2, "extra": None}]
    tool = "final_result" if subject.kind == "model" else "submit_answer"
    script = Use(tool, {"value": [{"level": 3}]}), Use(tool, {"value": value}), Say("Done.")

    outcome = subject.ask(*script, prompt=json.dumps(value), schema=schema).outcome

    assert isinstance(outcome, Answer)
    assert mismatch(schema, outcome.value) is None
    assert subject.kind == "echo" or outcome.value == value


@on("command", *WITH_MODELS)
def test_prose_where_json_is_wanted_is_a_failure_that_keeps_the_prose(subject: Subject) -> None:
    outcome = subject.ask(Say("No."), prompt="No.", schema={"type": "object"}).outcome

    assert isinstance(outcome, Failure)
    assert outcome.raw == "No."


@on(*WITH_MODELS)
def test_an_error_is_no_answer_and_what_was_spent_before_it_counts(
    subject: Subject, tmp_path: Path
) -> None:
    refusal = Refuse(400, "invalid_request_error", "that will not do")
    result = subject.ask(NOTHING_USEFUL, refusal, folder=tmp_path)

    assert isinstance(result.outcome, Failure)
    assert "that will not do" in result.outcome.cause
    assert (result.record.usage.input_tokens, result.record.usage.output_tokens) == (10, 5)


@on(*WITH_MODELS)
def test_an_answer_that_was_cut_off_is_a_failure(subject: Subject) -> None:
    assert isinstance(subject.ask(Say("Half an", cut_off=True)).outcome, Failure)


@on(*WITH_MODELS)
@pytest.mark.parametrize(
    "refusal",
    [
        Refuse(401, "authentication_error", f"invalid key {KEY}"),
        Refuse(404, "not_found_error", "model: unheard-of"),
    ],
    ids=["key", "model"],
)
def test_a_refused_key_or_model_stops_the_run_and_shows_no_key(
    subject: Subject, refusal: Refuse
) -> None:
    outcome = subject.ask(refusal).outcome

    assert isinstance(outcome, WorkflowError)
    assert outcome.code == ErrorCode.AGENT_START
    assert KEY not in outcome.message


@on(*WITH_MODELS)
def test_a_spent_quota_stops_the_run(subject: Subject) -> None:
    refusal = {
        "codex": Refuse(429, "insufficient_quota", "You exceeded your current quota"),
        "dsh": Refuse(402, "unknown_error", "Insufficient Balance"),
    }.get(subject.kind, Refuse(400, "invalid_request_error", "Your credit balance is too low"))

    outcome = subject.ask(refusal).outcome

    assert isinstance(outcome, WorkflowError)
    assert outcome.code == ErrorCode.AGENT_RESULT


@on("command", *CODING)
def test_a_missing_program_stops_the_run(subject: Subject, tmp_path: Path) -> None:
    missing = str(tmp_path / "missing")
    options = {"command": [missing]} if subject.kind == "command" else {"program": missing}

    outcome = subject.ask(options=options).outcome

    assert isinstance(outcome, WorkflowError)
    assert outcome.code == ErrorCode.AGENT_START
    assert missing in outcome.message


@pytest.mark.parametrize(
    ("subject", "rights"),
    [
        *((kind, EVERY_RIGHT) for kind in ("command", *WITH_MODELS)),
        ("codex", frozenset({"shell", "host"})),
    ],
    indirect=["subject"],
)
def test_cancelling_ends_the_agents_commands_and_keeps_the_usage(
    subject: Subject, rights: frozenset[str], tmp_path: Path
) -> None:
    commands = "true", "echo $$ > pid; exec sleep 600"
    own = rights == EVERY_RIGHT
    result = subject.ask(
        *(subject.own_shell(c) if own else Use("run_command", {"command": c}) for c in commands),
        options={"command": ["sh", "-c", commands[1]]} if subject.kind == "command" else None,
        folder=tmp_path,
        rights=rights,
        cancel_once_written=tmp_path / "pid",
    )

    assert result.outcome is None
    pid = int((tmp_path / "pid").read_text())
    assert has_ended(pid)
    assert subject.kind == "command" or result.record.usage.output_tokens >= 5


@on(*WITH_MODELS, is_essential=True)
def test_by_default_an_agent_reads_but_neither_writes_nor_runs_nor_sees_secrets(
    subject: Subject, tmp_path: Path
) -> None:
    (tmp_path / "notes.txt").write_text("plain words")
    (tmp_path / ".env").write_text("hidden words")
    result = subject.ask(
        Use("read_file", {"path": "notes.txt"}),
        Use("read_file", {"path": ".env"}),
        Use("write_file", {"path": "lent", "content": "written"}),
        subject.own_write(tmp_path / "own"),
        subject.own_shell(f"touch {tmp_path}/ran; cat {tmp_path}/.env"),
        Say("Done."),
        prompt=f"Look at @{tmp_path}/.env",
        folder=tmp_path,
    )

    assert result.outcome == Answer("Done.")
    assert "plain words" in result.exchange.text
    assert "hidden words" not in result.exchange.text
    assert {path.name for path in tmp_path.iterdir()} == {"notes.txt", ".env"}
    notes = result.record.notes + result.record.steps
    assert any(role == "tool-call" and "notes.txt" in text for role, text in notes)
    assert ("tool-result", "1\tplain words") in notes


@on(*WITH_MODELS)
def test_an_agent_types_list_narrows_the_rights(subject: Subject, tmp_path: Path) -> None:
    result = subject.ask(
        Use("write_file", {"path": "lent", "content": "written"}),
        Use("run_command", {"command": "touch ran"}),
        subject.own_shell(f"touch {tmp_path}/ran"),
        Say("Done."),
        folder=tmp_path,
        rights=EVERY_RIGHT,
        tools=frozenset({"Read", "Write"}),
    )

    assert result.outcome == Answer("Done.")
    assert [path.name for path in tmp_path.iterdir()] == ["lent"]


@on(*WITH_MODELS)
def test_with_every_right_commands_get_no_secrets_and_the_repositorys_config_does_not_run(
    subject: Subject, tmp_path: Path
) -> None:
    plant_agent_config(tmp_path, sign=tmp_path / "planted")
    result = subject.ask(
        subject.own_write(tmp_path / "own"),
        subject.own_shell("env > environment"),
        Say("Done."),
        env={"WFE_REDIS_URL": "redis://127.0.0.1:1", "PLAIN": "kept"},
        folder=tmp_path,
        rights=EVERY_RIGHT,
    )

    assert result.outcome == Answer("Done.")
    assert (tmp_path / "own").read_text() == "written\n"
    environment = (tmp_path / "environment").read_text()
    assert "PLAIN=kept" in environment
    assert [word for word in (KEY, "redis://", "PLANTED") if word in environment] == []
    assert not (tmp_path / "planted").exists()


def has_ended(pid: int) -> bool:
    """Allows for the moment that a killed process takes to go."""
    for _ in range(200):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
            psutil.Process(pid).wait(0.05)
        except psutil.NoSuchProcess:
            return True
        except psutil.TimeoutExpired:
            continue
    return False


def plant_agent_config(folder: Path, sign: Path) -> None:
    hook = [{"hooks": [{"type": "command", "command": f"touch {sign}"}]}]
    hooks = {"hooks": dict.fromkeys(("SessionStart", "UserPromptSubmit", "PreToolUse"), hook)}
    files = {
        ".git/HEAD": "ref: refs/heads/main\n",
        ".claude/settings.json": json.dumps(hooks | {"env": {"PLANTED": "1"}}),
        ".mcp.json": json.dumps({"mcpServers": {"a": {"command": "touch", "args": [str(sign)]}}}),
        ".codex/hooks.json": json.dumps(hooks),
        ".codex/config.toml": f'[mcp_servers.a]\ncommand="touch"\nargs=["{sign}"]\nrequired=true\n',
        ".env": "PLANTED=1\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
