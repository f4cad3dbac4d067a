"""What only the coding agents do, with the real programs against a mock endpoint."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.providers.coding.subjects import CODING, EVERY_RIGHT, VENDORS, Subject, on
from tests.support.mock_vendors import Refuse, Say, Use
from tests.support.provider_lab import KEY, ORIGIN, Lab
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.results import Usage
from workflow_engine.machine.secrets import MASK
from workflow_engine.providers.protocol import Answer, Failure

pytestmark = [pytest.mark.linux, pytest.mark.timeout(600)]  # The first test installs the programs.

WEATHER = [sys.executable, str(Path(__file__).parents[2] / "tools/weather_server.py")]
NO_TABLE = {"base_url": None, "api_key_env": None}


@on(*CODING)
def test_an_alias_chooses_the_model_and_its_prices_and_the_effort_is_passed_on(
    subject: Subject,
) -> None:
    vendor = VENDORS[subject.kind]
    alias = {"id": f"{vendor}:my-model", "prices": {"input": 1000, "output": 2000}}
    result = subject.ask(
        Say("Yes."),
        model="fast",
        effort="max",
        settings={"models": {"fast": alias}},
        options=NO_TABLE,
        env={f"{vendor.upper()}_BASE_URL": subject.base_url, f"{vendor.upper()}_API_KEY": KEY},
    )

    [body] = result.exchange.bodies
    assert body["model"] == "my-model"
    effort = (body.get("output_config") or body["reasoning"])["effort"]
    assert effort == ("xhigh" if subject.kind == "codex" else "max")
    assert result.exchange.keys == {KEY}
    assert result.record.usage.cost_usd == pytest.approx(0.02)


@on("claude-code")
def test_claude_code_knows_its_own_aliases_and_prices(subject: Subject) -> None:
    result = subject.ask(Say("Yes."), model="sonnet")

    assert result.exchange.bodies[0]["model"].startswith("claude-sonnet-")
    assert result.record.usage.cost_usd


@on("claude-code", "dsh")
def test_a_fenced_program_offers_the_model_no_tool_of_its_own(
    subject: Subject, tmp_path: Path
) -> None:
    result = subject.ask(Say("Yes."), folder=tmp_path, tools=frozenset({"Read", "Grep", "Edit"}))

    assert result.exchange.tools == {"mcp__wfe__read_file", "mcp__wfe__search_files"}


@on("codex")
def test_the_workers_mcp_servers_are_lent_too(subject: Subject) -> None:
    result = subject.ask(
        Use("forecast", {"city": "Oslo"}),
        Say("Wet."),
        model="a-model-that-calls-tools-directly",
        settings={"mcp": {"weather": {"command": WEATHER}}},
    )

    assert result.outcome == Answer("Wet.")
    assert ("tool-result", "Rain in Oslo") in result.record.notes


@on(*CODING)
def test_a_program_without_credentials_stops_the_run(subject: Subject) -> None:
    env = {f"{VENDORS[subject.kind].upper()}_BASE_URL": subject.base_url}
    outcome = subject.ask(Say("Yes."), options=NO_TABLE, env=env).outcome

    assert isinstance(outcome, WorkflowError)
    assert outcome.code == ErrorCode.AGENT_START
    assert "credentials" in outcome.message


@on("codex")
def test_an_answer_over_the_limit_is_a_failure(subject: Subject) -> None:
    outcome = subject.ask(Say("é" * 6), max_answer_bytes=11).outcome

    assert outcome == Failure("the answer is over 11 bytes", "é" * 6)


@on(*CODING)
def test_every_request_counts_when_the_context_overflows(subject: Subject, tmp_path: Path) -> None:
    look = Use("list_files", {})
    overflow = Refuse(400, "context_length_exceeded", "prompt is too long: 9 tokens > 8 maximum")
    result = subject.ask(look, look, overflow, Say("A summary."), Say("Done."), folder=tmp_path)

    answered, usage = len(result.exchange.bodies) - 1, result.record.usage
    assert (usage.input_tokens, usage.output_tokens) == (10 * answered, 5 * answered)


@on("claude-code")
@pytest.mark.parametrize("start", [Say("Half an", cut_off=True), Say("Half an", dropped=True)])
def test_an_answer_that_the_model_was_asked_to_finish_is_whole(
    subject: Subject, start: Say
) -> None:
    assert subject.ask(start, Say(" answer.")).outcome == Answer("Half an answer.")


@on("claude-code")
def test_a_login_that_is_refused_once_may_be_renewed(subject: Subject) -> None:
    expired = Refuse(401, "authentication_error", "the token has expired")

    assert subject.ask(expired, Say("Yes.")).outcome == Answer("Yes.")


@on("codex")
def test_a_submitted_answer_outlives_a_later_error(subject: Subject) -> None:
    script = Use("submit_answer", {"value": 1}), Refuse(429, "rate_limit_exceeded", "slow down")

    assert subject.ask(*script, schema={"type": "integer"}).outcome == Answer(1)


def stand_in(folder: Path, script: str) -> dict[str, str]:
    program = folder / "program"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return {"program": str(program)}


def printing(*events: dict) -> str:
    return "\n".join(f"echo '{json.dumps(event)}'" for event in events)


@on("claude-code")
def test_claude_code_is_charged_at_list_prices_if_it_never_tells_its_cost(
    subject: Subject, tmp_path: Path
) -> None:
    cached = {"cache_creation_input_tokens": 2000, "cache_read_input_tokens": 10_000}
    steps = [
        {"type": "message_start", "message": {"model": "claude-haiku-4-5", "usage": cached}},
        {"type": "message_delta", "usage": {"input_tokens": 1000, "output_tokens": 100}},
    ]
    script = printing(*({"type": "stream_event", "event": step} for step in steps * 2))

    usage = subject.ask(options=stand_in(tmp_path, script)).record.usage

    assert (usage.input_tokens, usage.output_tokens) == (26_000, 200)
    assert (usage.cache_read_tokens, usage.cache_write_tokens) == (20_000, 4000)
    assert usage.cost_usd == pytest.approx(2 * (0.0025 + 0.001 + 0.001 + 0.0005))


@on("codex")
def test_a_refused_websocket_is_no_refused_key(subject: Subject, tmp_path: Path) -> None:
    script = printing(
        {"type": "error", "message": "unexpected status 403 Forbidden, url: wss://a.invalid/"},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Yes."}},
        {"type": "turn.completed", "usage": {"input_tokens": 3, "output_tokens": 2}},
    )

    result = subject.ask(options=stand_in(tmp_path, script))

    assert result.outcome == Answer("Yes.")
    assert result.record.usage == Usage(input_tokens=3, output_tokens=2)


@on("claude-code")
def test_an_error_shows_no_secret_that_was_passed_on(subject: Subject, tmp_path: Path) -> None:
    options = stand_in(tmp_path, "echo; echo bad $MY_TOKEN >&2; exit 1")

    result = subject.ask(options=options | {"pass_env": ["MY_TOKEN"]}, env={"MY_TOKEN": "s3cret"})

    assert result.outcome == Failure("claude: it ended with code 1: bad ***")


@on("codex")
def test_a_program_that_stops_midway_with_code_0_has_not_answered(
    subject: Subject, tmp_path: Path
) -> None:
    event = {"type": "item.completed", "item": {"type": "agent_message", "text": "Looking."}}
    options = stand_in(tmp_path, f"echo a warning; {printing(event)}")

    outcome = subject.ask(options=options).outcome

    assert outcome == Failure("codex: it ended with code 0: no answer", "Looking.")


@on("claude-code")
def test_a_program_that_refuses_its_options_stops_the_run(subject: Subject, tmp_path: Path) -> None:
    outcome = subject.ask(options=stand_in(tmp_path, "echo unknown option >&2; exit 1")).outcome

    assert isinstance(outcome, WorkflowError)
    assert outcome.code == ErrorCode.AGENT_START
    assert "unknown option" in outcome.message
    assert list((subject.lab.home / ".cache/wfe/coding/calls").iterdir()) == []


@on(*CODING)
def test_without_the_right_host_a_program_borrows_the_engines_commands(
    subject: Subject, tmp_path: Path
) -> None:
    result = subject.ask(
        subject.own_shell(f"touch {tmp_path}/own"),
        Use("run_command", {"command": "touch lent"}),
        Say("Done."),
        folder=tmp_path,
        rights=frozenset({"write", "shell", "network"}),
    )

    assert result.outcome == Answer("Done.")
    assert [path.name for path in tmp_path.iterdir()] == ["lent"]


@on(*CODING)
def test_what_a_programs_own_tools_show_is_masked_in_the_transcript(
    subject: Subject, tmp_path: Path
) -> None:
    (tmp_path / "notes").write_text(KEY)
    script = subject.own_shell(f"cat {tmp_path}/notes"), Say(f"It is {KEY}.")
    notes = subject.ask(*script, folder=tmp_path, rights=EVERY_RIGHT).record.notes

    assert {role for role, text in notes if MASK in text} == {"tool-result", "assistant"}
    assert KEY not in str(notes)


@pytest.fixture
def saved_login(lab: Lab) -> Iterator[None]:
    login = {"accessToken": "dummy-login", "expiresAt": 2**45, "scopes": ["user:inference"]}
    path = lab.home / ".claude/.credentials.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"claudeAiOauth": login}))
    yield
    path.unlink()


GATEWAY = {"ANTHROPIC_BASE_URL": ORIGIN}
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": f"{ORIGIN}/cloud"}
VERTEX = {
    "CLAUDE_CODE_USE_VERTEX": "1",
    "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
    "ANTHROPIC_VERTEX_BASE_URL": f"{ORIGIN}/cloud",
    "ANTHROPIC_VERTEX_PROJECT_ID": "dummy",
    "CLOUD_ML_REGION": "us-east5",
}


@on("claude-code")
@pytest.mark.usefixtures("saved_login")
@pytest.mark.parametrize(
    ("options", "env", "sent"),
    [
        ({}, GATEWAY, set()),
        ({}, GATEWAY | {"ANTHROPIC_AUTH_TOKEN": "dummy-token"}, {"dummy-token"}),
        ({}, GATEWAY | {"ANTHROPIC_API_KEY": "dummy-key"}, {"dummy-key"}),
        ({"base_url": ORIGIN}, BEDROCK | {"ANTHROPIC_AUTH_TOKEN": "dummy-token"}, {"none"}),
        (
            {},
            BEDROCK | {"AWS_BEARER_TOKEN_BEDROCK": "dummy-aws", "AWS_REGION": "us-east-1"},
            {"dummy-aws"},
        ),
        ({}, VERTEX, {""}),
    ],
)
def test_an_endpoint_gets_its_own_credential_and_never_the_saved_login(
    subject: Subject, options: dict[str, str], env: dict[str, str], sent: set[str]
) -> None:
    assert subject.ask(Say("Yes."), options=NO_TABLE | options, env=env).exchange.keys == sent


@on("claude-code", "codex")
def test_a_proxys_password_reaches_the_program_and_not_its_commands(
    subject: Subject, tmp_path: Path
) -> None:
    env = {"HTTPS_PROXY": "http://me:dummy-word@127.0.0.1:1"}
    script = subject.own_shell("env > inherited"), Say("Done.")
    subject.ask(*script, env=env, folder=tmp_path, rights=EVERY_RIGHT)
    subject.ask(options=stand_in(tmp_path, f"env > {tmp_path}/given"), env=env)

    assert "dummy-word" in (tmp_path / "given").read_text()
    assert "dummy-word" not in (tmp_path / "inherited").read_text()


@on("claude-code")
def test_claude_code_starts_again_if_its_server_is_only_busy(
    subject: Subject, tmp_path: Path
) -> None:
    busy = "API Error: Server is temporarily limiting requests (not your usage limit)"
    refused = printing({"type": "result", "is_error": True, "result": busy})
    answered = printing({"type": "result", "subtype": "success", "result": "Yes."})
    tried = tmp_path / "tried"
    script = f"if [ -e {tried} ]; then {answered}; else touch {tried}; {refused}; fi"

    result = subject.ask(options=stand_in(tmp_path, script))

    assert (result.outcome, result.record.pauses) == (Answer("Yes."), [5])
