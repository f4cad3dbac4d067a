import os
import re
from collections.abc import Iterator

import pytest

from tests.providers.model.asking import KEY
from tests.support.model_server import MockModel


@pytest.fixture
def mock() -> Iterator[MockModel]:
    with MockModel() as model:
        yield model


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch: pytest.MonkeyPatch) -> None:
    """No test may find one of this machine's keys or endpoints."""
    for name in list(os.environ):
        if not re.fullmatch(r"PATH|HOME|LANG|TMPDIR|PYTEST_.*", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("MOCK_KEY", KEY)
