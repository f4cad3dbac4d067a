import functools

import pytest
import pytest_asyncio

from tests.script.driver import drive
from workflow_engine.script.pool import ScriptPool


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def scripts():
    async with ScriptPool() as scripts:
        yield scripts


@pytest.fixture
def run(scripts):
    return functools.partial(drive, scripts)
