"""The claims that one worker holds, kept in step with what Redis believes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from workflow_engine.store.records import Claim
from workflow_engine.store.store import Store


class RevokedError(Exception):
    """The work was stopped: its run was cancelled, or its job passes to another worker."""


@dataclass
class ActiveClaim:
    claim: Claim
    is_granted: bool = False
    is_revoked: bool = False
    _scope: asyncio.Timeout | None = None

    def revoke(self) -> None:
        if self._scope and not self.is_revoked:
            self._scope.reschedule(0)
        self.is_revoked = True

    async def until_revoked[T](self, work: Callable[[], Awaitable[T]]) -> T:
        """Cancels the work, and raises `RevokedError`, if the claim is revoked."""
        if self.is_revoked:
            raise RevokedError
        try:
            async with asyncio.timeout(None) as self._scope:
                return await work()
        except TimeoutError:
            if self.is_revoked:
                raise RevokedError from None
            raise
        finally:
            self._scope = None


class Claims:
    def __init__(self, store: Store, worker_id: str, worker: str) -> None:
        self._store = store
        self._worker_id = worker_id
        self._worker = worker
        self._numbers = count(1)
        self._by_token: dict[str, ActiveClaim] = {}
        self._by_job: dict[tuple[str, int], ActiveClaim] = {}

    def __iter__(self) -> Iterator[ActiveClaim]:
        return iter(list(self._by_token.values()))

    def __len__(self) -> int:
        return len(self._by_token)

    @contextmanager
    def hold(self, run_id: str, seq: int) -> Iterator[ActiveClaim]:
        """Tracks a claim from before it is sent until its last write is answered."""
        # A random token would take a system call, at which this thread gives up the GIL.
        token = f"{self._worker_id}-{next(self._numbers)}"
        claim = Claim(
            run_id=run_id, seq=seq, token=token, worker_id=self._worker_id, worker=self._worker
        )
        active = self._by_token[claim.token] = ActiveClaim(claim)
        try:
            yield active
        finally:
            del self._by_token[claim.token]
            if self._by_job.get((run_id, seq)) is active:
                del self._by_job[run_id, seq]

    def grant(self, active: ActiveClaim) -> None:
        active.is_granted = True
        self._by_job[active.claim.run_id, active.claim.seq] = active

    def revoke(self, token: str) -> None:
        if active := self._by_token.get(token):
            active.revoke()

    async def is_at_work_on(self, run_id: str, seq: int) -> bool:
        """Returns whether this worker has the job already, as it can after being taken for dead."""
        active = self._by_job.get((run_id, seq))
        return (
            active is not None
            and not active.is_revoked
            and await self._store.jobs.renew(active.claim)
        )

    async def reconcile(self) -> None:
        """Makes up for revocations that were missed, and for writes that Redis has lost."""
        granted = [active for active in self if active.is_granted]
        stored = await self._store.fleet.claims(self._worker_id, self._worker)
        tokens = {claim.token for claim in stored}
        doubtful = (self._renew(active) for active in granted if active.claim.token not in tokens)
        forgotten = (
            self._store.jobs.release(claim, "Redis lost its result", is_loss=False)
            for claim in stored
            if claim.token not in self._by_token
        )
        await asyncio.gather(*doubtful, *forgotten)

    async def _renew(self, active: ActiveClaim) -> None:
        if not await self._store.jobs.renew(active.claim):
            active.revoke()
