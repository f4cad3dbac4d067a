"""Builds the Celery app of a worker, and runs it."""

import gc
import logging
import os
import resource
import socket
import warnings
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from importlib.metadata import version
from typing import Any, Literal

import msgspec
from celery import Celery, bootsteps, signals
from celery.exceptions import SecurityWarning
from celery.worker import state
from kombu import Queue, serialization

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.queues import (
    AGENT_TASK,
    DEFAULT_POOL,
    RUN_TASK,
    Role,
    check_pool,
    queue_name,
)
from workflow_engine.core.settings import Settings
from workflow_engine.core.workers import WorkerInfo
from workflow_engine.policy.eligibility import capabilities_of
from workflow_engine.runtime.runtime import Runtime
from workflow_engine.script.pool import ScriptPool
from workflow_engine.worker.consumer import Consumer, second_queue
from workflow_engine.worker.health import report_health
from workflow_engine.worker.hooks import check_overrides, configure
from workflow_engine.worker.logs import set_up_logging
from workflow_engine.worker.pool import AsyncioPool
from workflow_engine.worker.task_events import TaskEventPublisher
from workflow_engine.worker.tasks import Tasks
from workflow_engine.worker.transport import new_celery
lazy from workflow_engine.tools.toolbox import python_tools_of

logger = logging.getLogger(__name__)

DEFAULT_SLOTS: dict[Role, int] = {"runs": 1000, "agents": 32}

_DRAIN_FLUSH_SECONDS = 0.25
_TASKS: dict[Role, str] = {"runs": RUN_TASK, "agents": AGENT_TASK}


def create_app(
    settings: Settings,
    role: Role | Literal["all"] = "all",
    pool: str = DEFAULT_POOL,
    runs_pool: str = DEFAULT_POOL,
    new_script_pool: Callable[[], ScriptPool] = ScriptPool,
) -> Celery:
    """Returns a worker's app. Its concurrency is its agent slots, or with none, its run slots."""
    if settings.redis_url is None:
        message = "a worker needs WFE_REDIS_URL, such as redis://localhost:6379/0"
        raise WorkflowError(ErrorCode.SETTINGS_INVALID, message)
    queues: dict[Role, str] = {
        "agents": queue_name("agents", check_pool(pool)),
        "runs": queue_name("runs", runs_pool),
    }
    main_role, *other_roles = roles = list(queues) if role == "all" else [role]
    main_queue = queues[main_role]
    app = new_celery(settings.redis_url)
    configure(
        app,
        task_queues=[Queue(main_queue, no_declare=True)],
        task_default_queue=main_queue,
        event_serializer="wfe",
        task_acks_late=True,
        task_ignore_result=True,
        worker_pool=AsyncioPool,
        worker_consumer=Consumer,
        worker_concurrency=DEFAULT_SLOTS[main_role],
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_disable_rate_limits=True,
        worker_send_task_events=True,
    )
    for other in other_roles:
        app.steps["consumer"].add(second_queue(queues[other], DEFAULT_SLOTS[other]))
    if settings.tools and "agents" in roles:  # Refuse a bad path now, and not at a run's call.
        python_tools_of(settings)
    info = WorkerInfo(name="", pool=pool, slots={}, capabilities=capabilities_of(settings))
    own_queues = {role: queues[role] for role in roles}
    app.steps["worker"].add(_runtime_step(settings, Tasks(app), info, own_queues, new_script_pool))
    warnings.simplefilter("ignore", SecurityWarning)  # about root, and meant for pickle
    # kombu's own JSON builds a new decoder for each message, and none here has its special types.
    serialization.register("wfe", msgspec.json.encode, msgspec.json.decode, "application/json")
    signals.setup_logging.connect(set_up_logging)
    report_health()
    return app


def _runtime_step(
    settings: Settings,
    tasks: Tasks,
    info: WorkerInfo,
    queues: dict[Role, str],
    new_script_pool: Callable[[], ScriptPool],
) -> type:
    @check_overrides(own=("_has_started", "_start_runtime", "_stop_runtime"))
    class RuntimeStep(bootsteps.StartStopStep):  # type: ignore[misc]
        """Starts after the pool, and stops after the consumer, so it sees every task out."""

        requires = ("celery.worker.components:Pool",)
        _has_started = False

        def start(self, w: Any) -> None:
            info.name, info.version = w.hostname, version("workflow-engine")
            for index, (role, queue) in enumerate(queues.items()):
                info.slots[queue] = DEFAULT_SLOTS[role] if index else w.concurrency
                w.pool.limit_task(_TASKS[role], info.slots[queue])
            _allow_many_open_files()
            _wake_on_signal(w)
            tasks.publisher = TaskEventPublisher(w)
            _wait_for_start(w.pool.submit(self._start_runtime()))
            self._has_started = True
            _collect_garbage_seldom()

        def stop(self, w: Any) -> None:
            if not self._has_started:
                return
            stopping = w.pool.submit(self._stop_runtime())
            while wait([stopping], _DRAIN_FLUSH_SECONDS).not_done:
                w.consumer._flush_events()  # Celery's loop, which would do this, has ended
            stopping.result()

        terminate = stop

        async def _start_runtime(self) -> None:
            scripts = new_script_pool() if "runs" in queues else None
            tasks.runtime = Runtime(settings, info, scripts, tasks.publisher)
            await tasks.runtime.start()

        async def _stop_runtime(self) -> None:
            await tasks.runtime.stop(must_hurry=lambda: state.should_terminate is not None)
            tasks.publisher.flush()

    return RuntimeStep


def _wait_for_start(starting: Future[None]) -> None:
    """Waits for as long as Redis takes no writes, unless the worker is told to stop."""
    while wait([starting], _DRAIN_FLUSH_SECONDS).not_done:
        state.maybe_shutdown()
    try:
        starting.result()
    except WorkflowError as error:
        logger.error("%s", error)  # Celery would add a traceback
        raise SystemExit(1) from None


def _allow_many_open_files() -> None:
    """Raises the limit on open files, since each run has a pipe and each call a socket."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS has a lower limit than it admits to
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit % 2**63, 65_536), hard_limit))


def _collect_garbage_seldom() -> None:
    """Stops a burst of tasks from setting off one useless collection after another."""
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


def _wake_on_signal(w: Any) -> None:
    """Wakes Celery's loop at a signal, whose flag it would see up to a second later."""

    def wake(**_: object) -> None:
        w.pool.loop.call_soon_threadsafe(w.hub.call_soon, lambda: None)

    signals.worker_shutting_down.connect(wake, weak=False)


def run_worker(app: Celery, name: str, concurrency: int | None, **options: object) -> int:
    """Runs a worker in this process until it is told to stop, and returns its exit code."""
    worker = app.Worker(
        hostname=f"{name}-{os.getpid()}@{socket.gethostname()}",
        concurrency=concurrency,
        quiet=True,
        redirect_stdouts=False,
        **options,
    )
    worker.start()
    return int(worker.exitcode or 0)
