import pytest

from tests.support.gitea import TOKEN_ENV, GiteaServer
from tests.support.lab import CACHE


@pytest.fixture(autouse=True)
def _shared_cache(user_home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(CACHE))  # or Redis would be installed for each test


@pytest.fixture(scope="session")
def gitea_server(tmp_path_factory):
    with GiteaServer(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def gitea(gitea_server, monkeypatch):
    """This process may push to it, and has its token."""
    for name, value in (gitea_server.git_environment() | {TOKEN_ENV: gitea_server.token}).items():
        monkeypatch.setenv(name, value)
    return gitea_server
