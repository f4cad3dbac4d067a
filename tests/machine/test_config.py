import pytest

from workflow_engine.cli import operating
from workflow_engine.core.errors import WorkflowError
from workflow_engine.machine import config
from workflow_engine.machine import config as trust
from workflow_engine.machine.config import load_settings

USERS_OWN = '[models.fast]\nid = "openai:a"\napi_key_env = "KEY"\n[limits]\nmax_total_agents = 50\n'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for module in (config, trust):
        monkeypatch.setattr(module, "config_folder", lambda: tmp_path)
    (tmp_path / "wfe.toml").write_text(USERS_OWN)
    (folder := tmp_path / "prøjekt").mkdir()
    monkeypatch.chdir(folder)
    return folder / "wfe.toml"


def test_flags_beat_variables_which_beat_the_file(project, monkeypatch):
    project.write_text("[limits]\nmax_total_agents = 3\nsync_timeout_ms = 4\nmax_attempts = 1")
    monkeypatch.setenv("WFE_MAX_TOTAL_AGENTS", "30")
    monkeypatch.setenv("WFE_SYNC_TIMEOUT_MS", "40")
    monkeypatch.setenv("WFE_ALLOW", "write,shell")
    settings = load_settings(max_total_agents=300, model=None)
    limits = settings.limits
    assert (limits.max_total_agents, limits.sync_timeout_ms, limits.max_attempts) == (300, 40, 1)
    assert settings.allow == ["write", "shell"]


def test_a_clone_may_choose_among_the_users_aliases_and_lower_limits(project):
    project.write_bytes(b'\xef\xbb\xbfmodel = "fast"\r\n[limits]\r\nmax_total_agents = 5\r\n')
    assert load_settings().model == "fast"


@pytest.mark.parametrize(
    "text",
    [
        'model = "openai:dear"',
        'redis_url = "redis://127.0.0.1:1"',
        'setup = "make"',
        '[providers.sh]\nkind = "command"\ncommand = ["sh"]',
        '[models.fast]\nid = "openai:a"\nbase_url = "http://127.0.0.1:1"',
        "[limits]\nmax_total_agents = 51",
        "[limits]\nmax_concurrent_agents = 500",
    ],
)
def test_anything_more_needs_trust_once_for_each_content(project, text):
    project.write_text(text)
    with pytest.raises(WorkflowError, match="wfe trust"):
        load_settings()
    operating.trust.callback()
    load_settings()
    project.write_text(text + "\n# changed")
    with pytest.raises(WorkflowError, match="wfe trust"):
        load_settings()


def test_an_alias_that_is_defined_again_does_not_inherit_its_key(project, monkeypatch):
    project.write_text('[models.fast]\nid = "openai:a"\nbase_url = "http://127.0.0.1:1"')
    monkeypatch.setenv("WFE_CONFIG", str(project))
    assert load_settings().models["fast"].api_key_env is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("modle = 1", "modle: unknown key"),
        ("[limits]\nmax_total_agents = -1", "limits.max_total_agents"),
        ("model = ", "Invalid value"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(project, text, cause):
    project.write_text(text)
    with pytest.raises(WorkflowError, match=f"{project}: {cause}"):
        load_settings()
