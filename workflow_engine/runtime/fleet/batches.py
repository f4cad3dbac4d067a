"""Submits, checks and cancels vendors' batches, while the calls that wait for them are parked."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import cast

from workflow_engine.providers.protocol import BatchProvider
from workflow_engine.providers.registry import Providers
from workflow_engine.store.vendor_batches import BatchStore, HeldBatch

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 5
# The calls that a step wakes soon fill the next batch, so for a while it is looked for often.
_ALERT_SECONDS, _ALERT_POLL_SECONDS = 2, 0.1


class BatchRunner:
    def __init__(
        self, store: BatchStore, providers: Providers, worker_id: str, queues: Sequence[str]
    ) -> None:
        self._store = store
        self._providers = providers
        self._worker_id = worker_id
        self._queues = queues
        self._steps: dict[asyncio.Task[None], str] = {}
        """The id of the batch that each task holds."""
        self._taking: asyncio.Task[None] | None = None
        self._alert_until = 0.0

    def start(self) -> None:
        if self._queues:
            self._taking = asyncio.create_task(self._keep_taking())

    async def finish(self) -> None:
        """Takes what is due a last time, since an embedded run's cancel has no other worker.

        It waits for the steps under way: a submission that is cut off may be paid for twice.
        """
        if self._taking:
            self._taking.cancel()
            await self._wait_for_steps()
            await self._take_due()
            await self._wait_for_steps()

    def close(self) -> None:
        for task in filter(None, [self._taking, *self._steps]):
            task.cancel()

    async def _wait_for_steps(self) -> None:
        if self._steps:
            await asyncio.wait(self._steps)

    async def _keep_taking(self) -> None:
        while True:
            seconds = await self._take_due()
            await asyncio.sleep(seconds)

    async def _take_due(self) -> float:
        holding = self._steps.values()
        try:
            batches, seconds = await self._store.take(self._worker_id, self._queues, holding)
        except Exception:
            logger.exception("could not look for batches")
            return _RETRY_SECONDS
        for batch in batches:
            step = asyncio.create_task(self._advance(batch))
            self._steps[step] = batch.due.id
            step.add_done_callback(self._steps.pop)
        if self._steps:
            self._alert_until = time.monotonic() + _ALERT_SECONDS
        is_alert = time.monotonic() < self._alert_until
        return min(seconds, _ALERT_POLL_SECONDS) if is_alert else seconds

    async def _advance(self, batch: HeldBatch) -> None:
        try:
            provider = await self._providers.get(batch.due.route.provider)
            await cast(BatchProvider, provider).advance_batch(batch)
        except Exception as error:
            logger.exception("could not take a batch's next step")
            holdup = f"a worker failed with {type(error).__name__} on its batch; see that one's log"
            await batch.wait(holdup, _RETRY_SECONDS, has_failed=True)
