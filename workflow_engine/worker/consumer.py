"""Celery's consumer, tuned for long tasks and short waits. It uses private hooks."""

import logging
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

logger = logging.getLogger(__name__)

_MOST_UNSENT_EVENTS = 100_000
_LARGEST_BATCH = 1000


class Consumer(consumer.Consumer):  # type: ignore[misc]
    def __init__(self, *args: Any, worker_options: dict[str, Any], **kwargs: Any) -> None:
        # Neither is of use here, and they add a second to start-up.
        options = worker_options | {"without_mingle": True, "without_gossip": True}
        super().__init__(*args, worker_options=options, **kwargs)
        self._unsent: deque[dict[str, object]] = deque(maxlen=_MOST_UNSENT_EVENTS)

    def on_ready(self) -> None:
        logger.info("%s ready", self.hostname)
        super().on_ready()
        self._flush_events()  # those of an outage

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        # It warns at length that tasks outlive a lost connection, which is what we want.
        with warnings.catch_warnings(action="ignore"):
            super().on_connection_error_after_connected(exc)

    def ensure_connected(self, conn: Connection) -> Connection:
        """Celery's own back-off grows to half a minute."""
        self.first_connection_attempt = False
        return conn.ensure_connection(
            interval_start=RECONNECT_SECONDS, interval_step=0, callback=state.maybe_shutdown
        )

    def call_soon_ack(self, ack: Callable[..., object], *args: object) -> None:
        """An ack does no I/O here, so it need not wake Celery's loop."""
        ack(*args)

    def send_task_events(self, events: list[dict[str, object]]) -> None:
        """For the pool's thread, which must not wait for Redis."""
        if self.app.conf.worker_send_task_events:
            self._unsent.extend(events)
            self.on_send_event_buffered()

    def _flush_events(self) -> None:
        while self._unsent and (dispatcher := self.event_dispatcher):
            batch = [self._unsent.popleft() for _ in range(min(len(self._unsent), _LARGEST_BATCH))]
            if "task" in (dispatcher.groups or ["task"]):  # `celery control` can turn them off
                dispatcher._group_buffer["task"] = batch
                dispatcher.flush()

    def shutdown(self) -> None:
        self._flush_events()
        super().shutdown()


def second_queue(name: str, slots: int) -> type[bootsteps.ConsumerStep]:
    """A step that consumes a queue with slots of its own: prefetch counts are per channel."""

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
