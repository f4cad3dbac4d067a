import os
from pathlib import Path

import pytest

from tests.support.repositories import git
from tests.tools.hands import Hands


@pytest.fixture(autouse=True)
def own_settings(monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory) -> None:
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / name))


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def repository(folder: Path) -> Path:
    git(folder, "init", "--initial-branch=main")
    return folder


@pytest.fixture
async def hands(folder: Path) -> Hands:
    return await Hands.of(folder=folder)
