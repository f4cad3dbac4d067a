import functools
import json
import socket
import traceback
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai.providers import infer_provider_class

from tests.providers.model.alone import Alone, ask
from tests.providers.model.asking import KEY
from tests.support.model_server import MockModel
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.providers.model.retries import pause_before_retry
from workflow_engine.providers.protocol import Answer, Failure
from workflow_engine.store.rate_limits import Setback, Standing

pytestmark = pytest.mark.slow

OPENAI, ANTHROPIC, GOOGLE = "openai-chat:mock", "anthropic:claude-mock", "google:gemini-mock"
NO_CREDIT = {"type": "invalid_request_error", "message": "Your credit balance is too low"}
DAILY = {"status": "RESOURCE_EXHAUSTED", "details": [{"violations": [{"quotaId": "PerDay"}]}]}


def requests(mock: MockModel) -> int:
    return sum(mock.stats()["prompts"].values())


async def refusal(mock: MockModel, prompt: str, alias: Any = None, **given: Any) -> WorkflowError:
    with pytest.raises(WorkflowError) as raised:
        await ask(mock, prompt, alias, **given)
    return raised.value


async def test_a_bad_request_fails_the_call_at_once(mock: MockModel) -> None:
    cause = "the request to openai-chat:mock failed: HTTP 400: mock 400"
    assert await ask(mock, "[[fail]]") == Failure(cause)
    assert requests(mock) == 1


async def test_a_request_that_is_turned_away_is_sent_again(mock: MockModel) -> None:
    record = Alone()
    assert await ask(mock, '[[busy 2]] [[after 0]] [[say "ok"]]', recorder=record) == Answer("ok")
    assert [role for role, _ in record.notes] == ["retry", "retry"]
    assert (requests(mock), len(record.spent)) == (3, 1)


async def test_a_lost_response_is_noted_and_asked_for_again(mock: MockModel) -> None:
    record = Alone()
    assert await ask(mock, '[[drop 1]] [[say "ok"]]', recorder=record) == Answer("ok")
    assert record.notes[0] == ("engine", "A response was lost. It may have been paid for.")


@pytest.mark.parametrize("trouble", ["[[drop 9]]", "[[status 504]] [[after 0]]"])
async def test_a_request_that_may_be_paid_for_is_sent_three_times_at_most(
    mock: MockModel, trouble: str
) -> None:
    assert isinstance(await ask(mock, trouble), Failure)
    assert requests(mock) == 3


@pytest.mark.parametrize("model_id", [OPENAI, ANTHROPIC, GOOGLE, "openai:mock"])
async def test_no_sdk_adds_retries_of_its_own(mock: MockModel, model_id: str) -> None:
    failure = await ask(mock, "[[status 503]] [[after 0]]", {"id": model_id, "max_retries": 1})
    assert isinstance(failure, Failure)
    assert "503" in failure.cause
    assert requests(mock) == 2


async def test_retry_after_is_read_from_the_response(mock: MockModel) -> None:
    record = Alone()
    await ask(mock, "[[busy 1]] [[after 1]]", recorder=record)
    assert record.setbacks == [Setback(kind="busy", cause="HTTP 429: mock 429", retry_after=1)]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(0, 3600), st.integers(0, 10_000))
def test_a_pause_follows_retry_after_for_up_to_a_minute(seconds: float, failures: int) -> None:
    setback = Setback(kind="unavailable", retry_after=seconds)
    assert 0 <= pause_before_retry(setback, Standing(failures=failures)) - min(seconds, 60) <= 15


@pytest.mark.parametrize("status", [401, 403, 404])
async def test_bad_credentials_or_an_unknown_model_cannot_start(
    mock: MockModel, status: int
) -> None:
    assert (await refusal(mock, f"[[status {status}]]")).code == ErrorCode.AGENT_START
    assert requests(mock) == 1


@pytest.mark.parametrize(
    ("model_id", "status", "error"),
    [
        (OPENAI, 402, {}),
        (OPENAI, 429, {"code": "insufficient_quota"}),
        (ANTHROPIC, 400, NO_CREDIT),
        (GOOGLE, 429, DAILY),
    ],
)
async def test_a_spent_quota_stops_the_run(
    mock: MockModel, model_id: str, status: int, error: dict[str, Any]
) -> None:
    prompt = f"[[status {status}]] [[error {json.dumps(error)}]]"
    fault = await refusal(mock, prompt, {"id": model_id})
    assert (fault.code, requests(mock)) == (ErrorCode.AGENT_RESULT, 1)
    assert "quota" in fault.message


@pytest.mark.parametrize("model_id", [OPENAI, ANTHROPIC, GOOGLE])
async def test_an_endpoint_that_stays_unreachable_stops_the_run(
    mock: MockModel, model_id: str
) -> None:
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{deaf.getsockname()[1]}"
        alias = {"id": model_id, "base_url": f"http://{host}/v1", "max_retries": 1}
        fault = await refusal(mock, "hi", alias)
    assert fault.code == ErrorCode.AGENT_RESULT
    assert host in fault.message


@pytest.mark.parametrize(
    ("alias", "given", "fix"),
    [
        ({}, {"model": None}, "--model"),
        ({}, {"model": "test"}, "unknown model 'test'"),
        ({"id": "test"}, {}, "vendor:model"),
        ({}, {"model": "nobody:model"}, "nobody"),
        ({}, {"model": "sonnet"}, "[models.sonnet]"),
        ({}, {"model": "claude-x", "provider": "anthropic"}, "ANTHROPIC_API_KEY"),
        ({}, {"model": "claude-agent:opus"}, "alias"),
        ({"id": "gateway/openai:gpt-4o"}, {}, "reach a gateway through an alias"),
        ({}, {"effort": "heroic"}, "low, medium, high"),
        ({"api_key_env": "UNSET_KEY"}, {}, "set UNSET_KEY"),
    ],
    ids=str,
)
async def test_a_model_that_cannot_be_used_names_the_fix(
    mock: MockModel, alias: dict[str, Any], given: dict[str, Any], fix: str
) -> None:
    fault = await refusal(mock, "hi", alias, **given)
    assert (fault.code, requests(mock)) == (ErrorCode.AGENT_START, 0)
    assert fix in fault.message


@pytest.mark.parametrize("model_id", [OPENAI, ANTHROPIC, GOOGLE])
@pytest.mark.parametrize("key_env", [None, "MOCK_KEY"])
async def test_a_base_url_gets_only_its_own_key(
    mock: MockModel, monkeypatch: pytest.MonkeyPatch, model_id: str, key_env: str | None
) -> None:
    for vendor in ("OPENAI", "ANTHROPIC", "GOOGLE", "GEMINI"):
        for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY"):
            monkeypatch.setenv(f"{vendor}_{name}", "dummy-for-elsewhere")
        monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", "X-Key: dummy-for-elsewhere")
    await ask(mock, "hi", {"id": model_id, "api_key_env": key_env})
    headers = json.dumps(mock.last_request()["headers"])
    assert "dummy-for-elsewhere" not in headers
    assert (KEY in headers) == bool(key_env)


async def test_an_alias_key_does_not_follow_a_base_url_in_the_environment(
    mock: MockModel, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("OPENAI_BASE_URL", mock.base_url)
    assert "OPENAI_BASE_URL" in (await refusal(mock, "hi", {"base_url": None})).message
    assert requests(mock) == 0


async def test_a_script_names_a_model_by_vendor_and_id(
    mock: MockModel, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("OPENAI_BASE_URL", mock.base_url)
    assert await ask(mock, "hi", model="other", provider="openai-chat") == Answer("re: hi")
    assert mock.stats()["models"] == {"other": 1}


async def test_a_key_that_the_endpoint_repeats_is_in_no_error(mock: MockModel) -> None:
    repeats = f'[[error {{"message": "bad key {KEY}"}}]] [[after 0]]'
    record = Alone()
    failure = await ask(mock, f"[[status 503]] {repeats}", {"max_retries": 1}, recorder=record)
    fault = await refusal(mock, f"[[status 401]] {repeats}")
    for text in (repr(failure), repr(record), "".join(traceback.format_exception(fault))):
        assert "bad key [key]" in text
        assert KEY not in text


@pytest.mark.parametrize("flaw", ["\u200b", "\n2"])
@pytest.mark.parametrize(
    ("variable", "model"), [("MOCK_KEY", "mock"), ("OPENAI_API_KEY", "openai-chat:mock")]
)
async def test_a_key_that_no_header_can_hold_is_refused_unquoted(
    mock: MockModel, monkeypatch: pytest.MonkeyPatch, variable: str, model: str, flaw: str
) -> None:
    monkeypatch.setenv("OPENAI_BASE_URL", mock.base_url)
    monkeypatch.setenv(variable, KEY + flaw)
    fault = await refusal(mock, "hi", model=model)
    assert f"{variable} holds a character" in fault.message
    assert KEY not in fault.message


async def test_a_vendors_key_may_end_in_a_newline(
    mock: MockModel, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("OPENAI_BASE_URL", mock.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    await ask(mock, "hi", model="openai-chat:mock")
    assert mock.last_request()["headers"]["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("alias", "given"),
    [
        ({}, {"provider": "nonsense"}),
        ({}, {"provider": "anthropic"}),
        ({"id": "local"}, {"provider": "openai"}),
        ({}, {"provider": "openai", "model": "anthropic:claude-mock"}),
        ({}, {"provider": "openai", "model": "mistral:large"}),
    ],
)
async def test_a_provider_that_is_not_the_models_vendor_is_refused(
    mock: MockModel, alias: dict[str, str], given: dict[str, str]
) -> None:
    error = await refusal(mock, "hi", alias, **given)
    assert (error.code, requests(mock)) == (ErrorCode.AGENT_START, 0)
    assert f"the call's provider is {given['provider']!r}" in error.message


@pytest.mark.parametrize("provider", ["openai", "openai-chat"])
async def test_a_provider_that_is_the_models_vendor_is_accepted(
    mock: MockModel, provider: str
) -> None:
    assert isinstance(await ask(mock, "hi", provider=provider), Answer)


@pytest.mark.parametrize("model_id", [OPENAI, ANTHROPIC])
@pytest.mark.parametrize("attribute", ["_custom_headers", "max_retries"])
async def test_an_sdk_that_lacks_an_attribute_we_set_is_refused(
    mock: MockModel, monkeypatch: pytest.MonkeyPatch, model_id: str, attribute: str
) -> None:
    make = infer_provider_class(model_id.partition(":")[0])
    initialize = make.__init__

    @functools.wraps(initialize)
    def without_attribute(sdk: Any, **options: Any) -> None:
        initialize(sdk, **options)
        delattr(sdk.client, attribute)

    monkeypatch.setattr(make, "__init__", without_attribute)
    assert f".{attribute}, which is needed" in (await refusal(mock, "hi", {"id": model_id})).message
    assert requests(mock) == 0
