import gc
import os
import signal
import tomllib

import pytest
from hypothesis import settings

from tests.support.fleet import Fleet
from tests.support.gates import SHELL_PROVIDER, Gates
from tests.support.lab import CACHE, META, Lab, mock_settings
from tests.support.model_server import MockModel
from tests.support.preloaded import PreloadedWfe
from tests.support.webhooks import Receiver

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


# Tests with one of these fixtures start workers, a browser or a program that must be downloaded.
SLOW_FIXTURES = {"fleet", "shared_fleet", "lab", "browser", "programs"}


def pytest_configure(config):
    PreloadedWfe.is_enabled = not config.getoption("cov_source")  # Coverage follows no fork.
    # A background shell ignores SIGINT, and so would every `wfe` that a test interrupts.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        marks = {mark.name for mark in item.iter_markers()}
        if SLOW_FIXTURES.intersection(item.fixturenames) or marks & {"linux", "long"}:
            item.add_marker("slow")


def pytest_collection_finish():
    gc.set_threshold(50_000)  # The libraries' many objects make every collection slow.


@pytest.fixture(scope="session", autouse=True)
def _no_settings_of_the_users(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("WFE_", "OTEL_"))]:
            patch.delenv(name)
        folder = tmp_path_factory.mktemp("user")
        patch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
        patch.setenv("XDG_CACHE_HOME", str(CACHE))
        patch.setenv("HOME", str(folder))
        patch.setenv("WFE_HOME", str(folder / "home"))
        patch.chdir(folder)  # outside any repository, so that runs have no workspace
        yield


@pytest.fixture
def model():
    with MockModel() as model:
        yield model


@pytest.fixture
def lab(tmp_path, model):
    """Embedded, with the mock model."""
    return Lab(tmp_path / "lab", mock_settings(model) + SHELL_PROVIDER)


@pytest.fixture
def fleet(tmp_path, model):
    """With no worker yet. Those that the test adds use the mock model."""
    with Fleet(tmp_path, mock_settings(model) + SHELL_PROVIDER) as fleet:
        yield fleet


@pytest.fixture
async def engine(fleet):
    # It knows `sh` itself, so that a run can be queued before any worker has offered that.
    async with fleet.engine(**tomllib.loads(SHELL_PROVIDER)) as engine:
        yield engine


@pytest.fixture
def webhook():
    with Receiver() as server:
        yield server


@pytest.fixture
def gates(tmp_path):
    return Gates(tmp_path / "gates")


@pytest.fixture
def start_gated(engine, gates):
    def start(script, **options):
        return engine.start(gates.prelude + script, meta=META, subagent_provider="sh", **options)

    return start
