import asyncio
from collections.abc import Iterator
from contextlib import closing

import pytest

from tests.providers.coding.subjects import Subject
from tests.support.coding_programs import install_programs
from tests.support.provider_lab import Lab


@pytest.fixture(scope="session")
def lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    with closing(Lab(asyncio.run(install_programs()), tmp_path_factory.mktemp("home"))) as lab:
        yield lab


@pytest.fixture
def subject(request: pytest.FixtureRequest, lab: Lab) -> Subject:
    return Subject(request.param, lab)
