import re
from pathlib import Path

import pytest

from workflow_engine.core.settings import Settings
from workflow_engine.machine.sandbox.policy import Policy, policy_for
from workflow_engine.machine.sandbox.seatbelt import Seatbelt


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in (".ssh", ".pyenv", "project/.venv/bin"):
        (tmp_path / "user" / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "user"


def test_a_home_inside_a_readable_folder_stays_hidden(home):
    policy = policy_for(home / "project", [], Settings(sandbox_read=[home.parent]), False)

    names = ["../other", ".ssh", ".pyenv", "project"]
    found = [policy.access((home / name).resolve()) for name in names]
    assert found == ["read", "none", "read", "write"]


def test_a_home_that_is_the_workspace_keeps_its_dot_files(home):
    policy = policy_for(home, [], Settings(), False)

    found = [policy.access(home / name) for name in (".ssh", ".pyenv", "project")]
    assert found == ["none", "read", "write"]


def test_a_version_manager_outside_the_home_folder_is_readable(home, monkeypatch):
    (home.parent / "pyenv/shims").mkdir(parents=True)
    monkeypatch.setenv("PATH", f"{home.parent}/pyenv/shims")

    policy = policy_for(home / "project", [], Settings(), False)

    assert policy.access(home.parent / "pyenv/versions") == "read"


def test_programs_on_the_workers_path_cannot_be_replaced(home, monkeypatch):
    monkeypatch.setenv("PATH", f"{home}/project/.venv/bin:/usr/bin:/bin")

    policy = policy_for(home / "project", [], Settings(), False)

    assert policy.access(home / "project/.venv/bin/git") == "read"


@pytest.mark.parametrize("network", [False, True])
def test_the_macos_profile_puts_deeper_rules_last_and_quotes_no_path(network):
    root = Path('/a "b')
    policy = Policy(root, network, {root / ".git": "read", root: "write"})

    with Seatbelt().wrap(["true"], policy) as launch:
        profile = launch.argv[2]

    assert launch.argv[3:5] == [f"-DP0={root}", f"-DP1={root}/.git"]
    assert re.search(r'(?s)allow file-read\* file-write\*.*"P0".*deny file-write\* .*"P1"', profile)
    assert str(root) not in profile
    assert ("(remote ip)" in profile) == network
