import os

import pytest

from workflow_engine.core.settings import Settings
from workflow_engine.machine.secrets import MASK, mask_secrets

SECRET = "q7Zr0dummy4Lk92mXw81"


@pytest.fixture(autouse=True)
def environment(monkeypatch: pytest.MonkeyPatch) -> dict[str, str]:
    variables: dict[str, str] = {}
    monkeypatch.setattr(os, "environ", variables)
    return variables


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_KEY", f"{SECRET}\n"),
        ("WFE_TOKEN", SECRET),
        ("WFE_REDIS_URL", f"redis://:{SECRET}@db/0"),
        ("DATABASE_URL", f"postgres://app:{SECRET}@db/app"),
        ("REMOTE", f"https://{SECRET}@example.com/a.git"),
        ("SEARCH", f"https://example.com/?api_key={SECRET}&x=1"),
        ("ANTHROPIC_CUSTOM_HEADERS", f"X-Key: {SECRET}"),
        ("DEPLOY_KEY", f"-----BEGIN KEY-----\n{SECRET}\n-----END KEY-----"),
    ],
)
def test_a_secret_in_a_variable_is_masked(environment, name, value):
    environment[name] = value
    assert mask_secrets(f"a {SECRET} b {SECRET}", Settings()) == f"a {MASK} b {MASK}"


@pytest.mark.parametrize(
    "tables",
    [
        {"models": {"m": {"id": "openai:m", "api_key_env": "PLAIN"}}},
        {"providers": {"p": {"kind": "codex", "pass_env": ["PLAIN"]}}},
        {"mcp": {"db": {"command": ["db"], "env": {"LOGIN": SECRET}}}},
        {"redis_url": f"unix:///run/redis.sock?password={SECRET}"},
    ],
)
def test_a_secret_in_the_settings_is_masked(environment, tables):
    environment["PLAIN"] = SECRET
    assert mask_secrets(SECRET, Settings()) == SECRET
    assert mask_secrets(SECRET, Settings.model_validate(tables)) == MASK


def test_a_short_password_is_masked_only_inside_a_url():
    settings = Settings(redis_url="redis://:red@db/0")
    assert mask_secrets("red redis://:red@db/0", settings) == f"red redis://:{MASK}@db/0"


def test_values_that_are_not_secrets_are_left_alone(environment):
    environment.update(
        WFE_MODEL="anthropic:claude-sonnet-4-5",
        WFE_HOME="/var/lib/workflows",
        WFE_REDIS_URL="redis://localhost:6379/0",
        MAX_TOKENS="4096",
        TOKENS_PER_DAY="100000000",
        OPENAI_API_KEY="none",
        LOCAL_API_KEY="not-needed",
        POSTGRES_PASSWORD="postgres",
        SSH_AUTH_SOCK="/tmp/ssh-agent/socket",
        GOOGLE_APPLICATION_CREDENTIALS="/etc/google/login.json",
        AUTH_URL="https://example.com/login",
        AUTH="disabled",
    )
    settings = Settings.model_validate(
        {"mcp": {"a": {"command": ["a"], "env": {"A": "production"}}}}
    )
    text = " ".join([*environment.values(), "production"])
    assert mask_secrets(text, settings) == text
