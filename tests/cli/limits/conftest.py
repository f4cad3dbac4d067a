import pytest

from tests.support.fleet import Fleet
from tests.support.gates import SHELL_PROVIDER


@pytest.fixture(scope="package")
def shared_fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("fleet"), 'provider = "echo"' + SHELL_PROVIDER) as fleet:
        fleet.add_worker()
        yield fleet


@pytest.fixture
async def engine(shared_fleet):
    async with shared_fleet.engine() as engine:
        yield engine
