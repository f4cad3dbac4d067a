import pytest

from tests.support.gitea import TOKEN_ENV, GiteaServer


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
