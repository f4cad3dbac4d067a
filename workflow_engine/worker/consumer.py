"""Celery's consumer, tuned for long tasks and short waits. It uses private hooks."""

import logging
import math
import time
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any

from celery import bootsteps
from celery.worker import consumer, state
from kombu import Connection, Queue
from kombu import Consumer as QueueConsumer
from kombu.common import ignore_errors

from workflow_engine.store.connection import RECONNECT_SECONDS
from workflow_engine.worker.hooks import check_overrides, require, require_parameter

logger = logging.getLogger(__name__)

_MAX_UNSENT_EVENTS = 100_000
_MAX_BATCH = 1000
_RESTART_SECONDS = 0.5  # Celery logs a traceback at five restarts in a second
_MAX_TURN_SECONDS = 5

require(consumer.Consumer, "first_connection_attempt", "on_send_event_buffered")
require_parameter(consumer.Mingle, "without_mingle")
require_parameter(consumer.Gossip, "without_gossip")
require_parameter(consumer.Heart, "without_heartbeat")


@check_overrides(own=("is_consuming", "has_stopped", "send_task_events", "_note_turn"))
class Consumer(consumer.Consumer):  # type: ignore[misc]
    def __init__(self, *args: Any, worker_options: dict[str, Any], **kwargs: Any) -> None:
        # Neither is of use here, and they add a second to start-up.
        options = worker_options | {"without_mingle": True, "without_gossip": True}
        super().__init__(*args, worker_options=options, **kwargs)
        self._unsent: deque[dict[str, object]] = deque(maxlen=_MAX_UNSENT_EVENTS)
        self._turned_at = self._failed_at = -math.inf

    @property
    def is_consuming(self) -> bool:
        """Returns whether it is connected, has a queue, and its loop turns. Any thread may ask."""
        return time.monotonic() - self._turned_at < _MAX_TURN_SECONDS

    @property
    def has_stopped(self) -> bool:
        """Returns whether it will never take work again, though it may be finishing calls."""
        return self.blueprint.state in (bootsteps.CLOSE, bootsteps.TERMINATE)

    def _note_turn(self) -> None:
        has_queue = self.task_consumer and self.task_consumer.queues
        self._turned_at = time.monotonic() if has_queue else -math.inf

    def on_ready(self) -> None:
        self.hub.on_tick.add(self._note_turn)
        logger.info("%s ready", self.hostname)
        super().on_ready()
        self._flush_events()  # those of an outage

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        self._turned_at = -math.inf
        # It warns at length that tasks outlive a lost connection, which is what we want.
        with warnings.catch_warnings(action="ignore"):
            super().on_connection_error_after_connected(exc)
        # A Redis that is full or read-only takes each new connection, and then refuses again.
        if time.monotonic() - self._failed_at < 2 * _RESTART_SECONDS:
            time.sleep(_RESTART_SECONDS)
        self._failed_at = time.monotonic()

    def ensure_connected(self, conn: Connection) -> Connection:
        """Reconnects at a short, steady interval. Celery's own grows to half a minute."""
        self.first_connection_attempt = False
        return conn.ensure_connection(
            interval_start=RECONNECT_SECONDS, interval_step=0, callback=state.maybe_shutdown
        )

    def call_soon_ack(self, ack: Callable[..., object], *args: object) -> None:
        """Acknowledges at once, since that does no I/O here and need not wake Celery's loop."""
        ack(*args)

    def send_task_events(self, events: list[dict[str, object]]) -> None:
        """Queues events for Celery's loop to send, so that the pool never waits for Redis."""
        if self.app.conf.worker_send_task_events:
            self._unsent.extend(events)
            self.on_send_event_buffered()

    def _flush_events(self) -> None:
        while self._unsent and (dispatcher := self.event_dispatcher):
            batch = [self._unsent.popleft() for _ in range(min(len(self._unsent), _MAX_BATCH))]
            if "task" in (dispatcher.groups or ["task"]):  # `celery control` can turn them off
                dispatcher._group_buffer["task"] = batch
                dispatcher.flush()

    def shutdown(self) -> None:
        self._flush_events()
        super().shutdown()


def second_queue(name: str, slots: int) -> type[bootsteps.ConsumerStep]:
    """Returns a step that consumes a queue on its own channel, and so with its own slots."""

    @check_overrides()
    class SecondQueue(bootsteps.ConsumerStep):  # type: ignore[misc]
        requires = ("celery.worker.consumer.tasks:Tasks",)

        def start(self, c: Consumer) -> None:
            self._on_message = c.create_task_handler()
            super().start(c)

        def stop(self, c: Consumer) -> None:
            # The stock step needs `c.connection`, which is None once that has been lost.
            for queue_consumer in self.consumers or ():
                ignore_errors(c, queue_consumer.cancel)

        shutdown = stop

        def get_consumers(self, channel: Any) -> list[QueueConsumer]:
            queues = [Queue(name, no_declare=True)]
            return [
                QueueConsumer(
                    channel,
                    queues,
                    on_message=self._on_message,
                    accept=["json"],
                    prefetch_count=slots,
                )
            ]

    return SecondQueue
