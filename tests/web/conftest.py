import pytest

from tests.support.fleet import Fleet
from tests.support.gates import SHELL_PROVIDER
from tests.web.serving import Server


@pytest.fixture(scope="session")
def shared_fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("fleet"), SHELL_PROVIDER) as fleet:
        fleet.add_worker("--concurrency", 8, WFE_ALLOW="shell", WFE_WORKSPACES="*")
        yield fleet


@pytest.fixture(scope="session")
def server(shared_fleet):
    """Each call's prompt is a shell command, whose output is the answer."""
    flags = "--provider sh --max-total-agents 150 --flower-url http://127.0.0.1:5555/"
    with Server(shared_fleet.lab, shared_fleet.folder / "server", *flags.split()) as server:
        yield server
