"""The two Celery tasks. They only tell Celery, and so Flower, what the runtime did."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from celery import Celery
from celery.exceptions import Ignore, Retry, Terminated

from workflow_engine.core.queues import AGENT_TASK, RUN_TASK
from workflow_engine.runtime.claims import RevokedError
from workflow_engine.runtime.runtime import Runtime
from workflow_engine.worker.bridge import wait_for

_T = TypeVar("_T")
_LONGEST_CAUSE = 200


class Failed(Exception):
    """The run or the call ended badly. The ledger has the whole cause."""


def register_tasks(app: Celery, runtime: Callable[[], Runtime]) -> None:
    @app.task(name=RUN_TASK, throws=(Failed, Terminated), shared=False)  # type: ignore[untyped-decorator]
    def run(run_id: str) -> str:
        end = _outcome_of(runtime().run_script(run_id))
        if end.error_code == "CANCELLED":
            raise Terminated(end.error)
        if end.error:
            raise Failed(end.error[:_LONGEST_CAUSE])
        return "completed"

    @app.task(name=AGENT_TASK, throws=(Failed, Terminated), shared=False)  # type: ignore[untyped-decorator]
    def agent(run_id: str, seq: int) -> str:
        ending = _outcome_of(runtime().run_call(run_id, seq))
        if ending.error:
            raise Failed(ending.error[:_LONGEST_CAUSE])
        return "completed"


def _outcome_of(job: Awaitable[_T | None]) -> _T:
    try:
        outcome = wait_for(job)
    except RevokedError as error:
        raise Retry(str(error) or "stopped") from None
    if outcome is None:
        raise Ignore
    return outcome
