import asyncio
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any

import pytest

from tests.providers.assignments import assign
from tests.support.specs import new_spec
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.settings import Settings
from workflow_engine.core.workers import ProviderFeatures
from workflow_engine.policy.eligibility import capabilities_of, refusal
from workflow_engine.providers import registry
from workflow_engine.providers.models import model_fault, resolve_model
from workflow_engine.providers.protocol import Answer, Assignment
from workflow_engine.providers.registry import (
    Providers,
    provider_names,
    register_provider,
    validate_providers,
)

USE_PLUG_IN = """
import asyncio, sys
from workflow_engine.core.settings import Settings
from workflow_engine.providers import models as model_names
from workflow_engine.providers.local import prepare
from workflow_engine.providers.registry import Providers
print(asyncio.run(Providers(Settings()).get("mine")), "pydantic_ai" in sys.modules)
"""


class Greeter:
    def __init__(self, settings: Settings, options: Mapping[str, Any]) -> None:
        self.greeting = options["greeting"]
        self.closed = False

    async def answer(self, assignment: Assignment) -> Answer:
        return Answer(self.greeting)

    async def aclose(self) -> None:
        self.closed = True


@pytest.fixture
def greeter(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(registry, "_registered", {})
    register_provider("greeter", Greeter)


def tables(**providers: dict[str, Any]) -> Settings:
    return Settings.model_validate({"providers": providers})


def test_the_names_are_the_built_in_ones_and_the_tables() -> None:
    settings = tables(sh={"kind": "command", "command": ["sh"]})
    validate_providers(settings)
    assert provider_names(settings) == {"model", "echo", "claude-code", "codex", "dsh", "sh"}


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ({"kind": "comand"}, "kind: 'comand' is none of"),
        ({"kind": "command"}, "command: required"),
        ({"kind": "command", "command": []}, "command: List should have at least 1"),
        ({"kind": "echo", "loud": True}, "loud: unknown key"),
    ],
)
def test_a_bad_table_is_refused(table: dict[str, Any], fault: str) -> None:
    with pytest.raises(WorkflowError) as raised:
        validate_providers(tables(mine=table))
    assert raised.value.code == ErrorCode.SETTINGS_INVALID
    assert raised.value.message.startswith(f"invalid [providers.mine]: {fault}")


@pytest.mark.usefixtures("greeter")
async def test_a_provider_is_made_once_with_its_options_and_closed() -> None:
    async with aclosing(Providers(tables(hi={"kind": "greeter", "greeting": "hi"}))) as providers:
        first, second = await asyncio.gather(providers.get("hi"), providers.get("hi"))
        assert first is second
        assert await first.answer(assign()) == Answer("hi")
    assert isinstance(first, Greeter) and first.closed


@pytest.mark.usefixtures("greeter")
@pytest.mark.parametrize(("name", "fault"), [("nobody", "use one of"), ("greeter", "KeyError")])
async def test_an_unknown_or_faulty_provider_cannot_start(name: str, fault: str) -> None:
    with pytest.raises(WorkflowError, match=fault) as raised:
        await Providers(Settings()).get(name)
    assert raised.value.code == ErrorCode.AGENT_START


def test_an_entry_point_adds_a_provider_and_pydantic_ai_stays_unloaded(tmp_path: Path) -> None:
    (tmp_path / "plug.py").write_text("def make(settings, options): return 'plugged'")
    (info := tmp_path / "plug-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plug\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[workflow_engine.providers]\nmine = plug:make\n")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    said = subprocess.check_output([sys.executable, "-c", USE_PLUG_IN], env=env)
    assert said == b"plugged False\n"


@pytest.mark.parametrize(
    ("name", "vendor", "fault"),
    [
        ("opus", None, None),
        ("local", "openai", None),
        ("local:/my models/a.gguf", None, None),
        ("ollama:llama3:8b", None, None),
        ("gpt-4o", "openai", None),
        ("gpt-4o", None, "use an alias from wfe.toml (opus)"),
        ("local:", None, "unknown model"),
        ("", None, "unknown model"),
        ("haiku", "anthropic", "[models.haiku]"),
    ],
)
def test_a_name_that_can_be_no_model_is_told_apart(
    name: str, vendor: str | None, fault: str | None
) -> None:
    settings = Settings.model_validate({"models": {"opus": {"id": "local"}}})
    found = model_fault(settings, name, vendor)
    assert fault in (found or "") if fault else found is None


@pytest.mark.parametrize(
    ("name", "vendor", "model_id"),
    [
        ("mistral:7b", "ollama", "ollama:mistral:7b"),
        ("openai/gpt-oss-20b:free", "openrouter", "openrouter:openai/gpt-oss-20b:free"),
        ("openai-chat:mine", "openai", "openai-chat:mine"),
    ],
)
def test_a_vendor_goes_before_a_name_that_has_none(name: str, vendor: str, model_id: str) -> None:
    assert resolve_model(Settings(), name, vendor).id == model_id


class Metered(Greeter):
    features = ProviderFeatures(reports_cost=True, obeys_rights=True)


@pytest.mark.usefixtures("greeter")
def test_a_plug_in_that_declares_its_costs_can_use_max_cost() -> None:
    register_provider("metered", Metered)
    worker = capabilities_of(tables(mine={"kind": "metered"}))
    mine, greeter = (new_spec(provider=name, max_cost=1).config for name in ("mine", "greeter"))
    assert refusal(mine, worker, "agents") is None
    assert "reports no cost" in refusal(greeter, worker, "agents").message
    assert [worker.features_for(config).obeys_rights for config in (mine, greeter)] == [True, False]
