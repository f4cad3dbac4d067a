from types import SimpleNamespace

import pytest

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.web.streams import BEFORE_THE_FIRST, stream_events


class FailingRuns:
    """A store whose run exists when the stream opens, and which then fails."""

    def __init__(self, code):
        self._code = code

    async def record(self, run_id):
        return SimpleNamespace(length=1, ended_at=None)

    async def follow(self, run_id, after):
        yield []
        raise WorkflowError(self._code, "the\ncause")


@pytest.mark.parametrize(
    ("code", "sent"),
    [
        (ErrorCode.RUN_NOT_FOUND, []),
        (ErrorCode.STORE_UNAVAILABLE, [b": STORE_UNAVAILABLE: the cause\n\n"]),
    ],
)
async def test_a_stream_tells_an_outage_from_a_deleted_run(code, sent):
    response = await stream_events(FailingRuns(code), "0" * 16, BEFORE_THE_FIRST)
    assert [part async for part in response.body_iterator if part] == sent
