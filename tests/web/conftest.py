import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.fleet import Fleet
from tests.support.gates import SHELL_PROVIDER
from tests.support.waiting import PATIENCE
from tests.web.serving import Server, open_browser

expect.set_options(timeout=PATIENCE * 1000)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with open_browser() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    async with await browser.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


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
