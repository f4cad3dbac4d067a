import functools

import pytest
import pytest_asyncio

from tests.script.driver import drive
from workflow_engine.script.sandbox import Sandbox


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sandbox():
    async with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def run(sandbox):
    return functools.partial(drive, sandbox)
