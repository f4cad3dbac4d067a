import os
from pathlib import Path

import pytest

from tests.support.repositories import Repository
from tests.workspace.workers import FILES, Worker
from workflow_engine.core.workspaces import GitWorkspace
from workflow_engine.workspace import runs


@pytest.fixture(autouse=True)
def user_home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A user with no git settings, whose workers do not wait for a remote."""
    home = tmp_path / "user"
    home.mkdir()
    for name in list(os.environ):
        if name != "PATH":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setattr(runs, "RETRY_PAUSES", ())
    return home


@pytest.fixture
def repository(tmp_path: Path) -> Repository:
    return Repository.create(tmp_path, FILES)


@pytest.fixture
def workspace(repository: Repository) -> GitWorkspace:
    base = repository.refs()["refs/heads/main"]
    return GitWorkspace(url=repository.url, base=base, writable=True)


@pytest.fixture
def worker(workspace: GitWorkspace, tmp_path: Path) -> Worker:
    return Worker(workspace, tmp_path / "worker")


@pytest.fixture
def other(workspace: GitWorkspace, tmp_path: Path) -> Worker:
    """A worker on another machine."""
    return Worker(workspace, tmp_path / "other")
