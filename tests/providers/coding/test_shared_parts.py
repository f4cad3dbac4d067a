"""The parts of the coding agents that need no program."""

import os
from pathlib import Path
from typing import Any

import httpx2
import pytest
from pydantic import ValidationError
from pydantic_ai.exceptions import ToolFailed

from tests.providers.assignments import assign
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.settings import Settings
from workflow_engine.providers.coding.claude_code import ClaudeCode
from workflow_engine.providers.coding.codex import Codex
from workflow_engine.providers.coding.dsh import Dsh
from workflow_engine.providers.coding.faults import ProgramError
from workflow_engine.providers.coding.routes import CodingOptions, Route, Vendor, find_route
from workflow_engine.providers.coding.submission import Submission
from workflow_engine.providers.coding.tool_server import lend
from workflow_engine.providers.protocol import Answer, Failure

URL = "http://127.0.0.1:1"
SETTINGS = Settings.model_validate(
    {
        "models": {
            "sonnet": {"id": "openai-chat:big", "base_url": URL, "api_key_env": "ALIAS_KEY"},
            "keyless": {"id": "openai:small", "base_url": URL},
        }
    }
)


@pytest.fixture(autouse=True)
def dummy_keys(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"], "HOME": str(tmp_path)})
    for name in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_API_KEY", "vendor-key")
    monkeypatch.setenv("ALIAS_KEY", "alias-key")
    monkeypatch.setenv("TABLE_KEY", "table-key")


def route(vendor: Vendor, model: str | None, **options: Any) -> Route:
    return find_route(vendor, CodingOptions(**options), SETTINGS, assign(model=model))


@pytest.mark.parametrize(
    ("vendor", "name", "model"),
    [
        (Codex.vendor, None, None),
        (Codex.vendor, "sonnet", "big"),
        (Codex.vendor, "openai:ft:mine", "ft:mine"),
        (ClaudeCode.vendor, "sonnet", "sonnet"),
        (ClaudeCode.vendor, "us.anthropic.claude-v1:0", "us.anthropic.claude-v1:0"),
    ],
)
def test_a_name_becomes_the_programs_word_for_the_model(
    vendor: Vendor, name: str | None, model: str | None
) -> None:
    assert route(vendor, name).model == model


@pytest.mark.parametrize("name", ["opus", "anthropic:claude", "local", "local:a/b"])
def test_another_vendors_model_is_refused_with_the_fix(name: str) -> None:
    with pytest.raises(WorkflowError, match='id = "openai:MODEL"'):
        route(Codex.vendor, name)


def test_a_key_goes_only_to_the_endpoint_that_it_was_given_with() -> None:
    assert route(Codex.vendor, "sonnet") == Route("big", URL, "alias-key", None)
    assert route(Codex.vendor, "keyless").key == "none"
    assert route(Codex.vendor, "sonnet", base_url=f"{URL}0").key == "none"
    assert route(Codex.vendor, "sonnet", api_key_env="TABLE_KEY").base_url is None
    assert route(ClaudeCode.vendor, "sonnet") == Route("sonnet", None, "vendor-key", None)


@pytest.mark.parametrize("vendor", [ClaudeCode.vendor, Codex.vendor, Dsh.vendor])
def test_only_the_vendors_own_endpoint_may_do_without_a_credential(
    vendor: Vendor, monkeypatch: pytest.MonkeyPatch
) -> None:
    prefix = vendor.name.upper()
    monkeypatch.setenv(f"{prefix}_API_KEY", " ")
    monkeypatch.setenv(f"{prefix}_BASE_URL", f"https://api.{vendor.name}.com/")
    assert route(vendor, None).base_url is None
    monkeypatch.setenv(f"{prefix}_BASE_URL", URL)
    with pytest.raises(WorkflowError, match=f"set {prefix}_API_KEY"):
        route(vendor, None)


@pytest.mark.parametrize("model", [None, "sonnet"])
def test_a_provider_that_is_not_the_programs_vendor_is_refused(model: str | None) -> None:
    with pytest.raises(WorkflowError, match="the call's provider is 'nonsense'"):
        find_route(
            Codex.vendor, CodingOptions(), SETTINGS, assign(model=model, provider="nonsense")
        )


def test_a_key_that_is_named_but_not_set_is_refused() -> None:
    with pytest.raises(WorkflowError, match="set UNSET_KEY where"):
        route(Codex.vendor, None, api_key_env="UNSET_KEY")


def test_an_unknown_option_is_refused() -> None:
    with pytest.raises(ValidationError, match="sandbox"):
        Codex(SETTINGS, {"sandbox": "off"})


async def test_an_unknown_effort_is_refused() -> None:
    with pytest.raises(WorkflowError, match="unknown effort 'heroic'"):
        await Codex(SETTINGS, {"program": "false"}).answer(assign(effort="heroic"))


def test_an_endpoint_that_is_down_stops_the_run_only_once_the_retries_are_used_up() -> None:
    fault = ProgramError("Connection failed: error sending request")
    fatal = fault.fatal()

    assert fault.refusal() is None
    assert fatal and fatal.code == ErrorCode.AGENT_RESULT


@pytest.mark.parametrize("status", [400, 413, 429, 500, 529])
def test_other_errors_fail_only_their_call(status: int) -> None:
    assert ProgramError("rate limit or overload", status).fatal() is None


@pytest.mark.parametrize(
    ("schema", "given", "value"),
    [({"type": "array"}, "[1]", [1]), ({"type": "string"}, "[1]", "[1]"), (True, None, None)],
)
async def test_a_quoted_value_is_unquoted_only_if_it_does_not_fit_as_it_is(
    schema: Any, given: object, value: object
) -> None:
    submission = Submission(schema)
    await submission.bound_tool().use({"value": given})

    assert submission.outcome("42") == Answer(value)


async def test_without_a_good_submission_the_last_words_count_if_they_fit() -> None:
    submission = Submission({"type": "integer"})
    with pytest.raises(ToolFailed, match="call submit_answer again"):
        await submission.bound_tool().use({"value": 1.5})

    assert submission.outcome("```json\n42\n```") == Answer(42)
    outcome = submission.outcome("I give up.")
    assert isinstance(outcome, Failure)
    assert outcome.raw == "1.5"


async def test_lent_tools_need_the_calls_token_and_end_with_the_call() -> None:
    submission = Submission(True)
    params = {"name": "submit_answer", "arguments": {"value": 1}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    async with httpx2.AsyncClient(trust_env=False) as client:
        async with lend([submission.bound_tool()]) as lent:
            assert (await client.post(lent.url, json=request)).status_code == 401
            assert isinstance(submission.outcome(""), Failure)
            await client.post(lent.url, json=request, headers=lent.headers)
            assert submission.outcome("") == Answer(1)
        with pytest.raises(httpx2.ConnectError):
            await client.post(lent.url, json=request, headers=lent.headers)
