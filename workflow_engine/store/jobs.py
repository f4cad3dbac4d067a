"""Jobs, as workers claim and finish them. Every write here is fenced by the claim's token."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from workflow_engine.core.calls import Call
from workflow_engine.core.results import Usage
from workflow_engine.core.runs import RunConfig, ScriptBundle
from workflow_engine.store import codec
from workflow_engine.store.entries import CallResult, TimerFired
from workflow_engine.store.journal import JournalEntry, JournalPiece, read_journal, unpack_entry
from workflow_engine.store.ledger import RewoundError
from workflow_engine.store.link import Link
from workflow_engine.store.pubsub import run_channel
from workflow_engine.store.records import (
    Claim,
    CommitBase,
    FolderState,
    Note,
    Parking,
    RateLimit,
    RequestCost,
    Reservation,
    RunOutcome,
    RunRecord,
    ScheduleCall,
    Unfitness,
)


class FencedError(Exception):
    """The job has passed to another claim."""


class HeadMovedError(Exception):
    """Another edit has landed since this one was merged."""


class ParkedError(Exception):
    """Ends the work on a job that is to be parked."""

    def __init__(self, parking: Parking) -> None:
        super().__init__(parking.holdup)
        self.parking = parking


class UnfitError(Exception):
    """The job was not claimed, because another worker is more likely to be able to do it."""


_REFUSALS = {
    b"fenced": FencedError,
    b"rewound": RewoundError,
    b"moved": HeadMovedError,
    b"unfit": UnfitError,
}
_ASK_AGAIN_SECONDS = 10


@dataclass(frozen=True)
class ClaimedRun:
    now: int
    record: RunRecord
    bundle: ScriptBundle
    config: RunConfig


@dataclass(frozen=True)
class ClaimedCall:
    call: Call
    head: str | None
    journal: Sequence[JournalEntry] = ()
    elapsed_ms: int = 0
    revised_config: RunConfig | None = None
    """The run's config, if its limits have changed since its start."""


class JobStore:
    def __init__(self, link: Link) -> None:
        self.link = link

    async def claim_run(self, claim: Claim, is_traced: bool = False) -> ClaimedRun | None:
        reply = await self.write_fenced("claim", claim, isTraced=is_traced)
        if reply is None:
            return None
        now, record, bundle, config = reply
        return ClaimedRun(
            now,
            RunRecord.model_validate_json(record),
            ScriptBundle.model_validate_json(bundle),
            RunConfig.model_validate_json(config),
        )

    async def claim_call(
        self, claim: Claim, rate_limit: RateLimit | None = None, unfitness: Unfitness | None = None
    ) -> ClaimedCall | None:
        """Claims a call. Returns None if another worker has it, or a rate limit has parked it."""
        match await self.write_fenced("claim", claim, rateLimit=rate_limit, unfitness=unfitness):
            case [call, head, turns, elapsed_ms, revised]:
                journal = await read_journal(self.link, claim.run_id, claim.seq) if turns else []
                entries = list(map(unpack_entry, journal))
                return ClaimedCall(
                    codec.decode(call, Call),
                    head and head.decode(),
                    entries,
                    elapsed_ms,
                    RunConfig.model_validate_json(revised) if revised else None,
                )
        return None

    async def requeue(self, run_id: str, seq: int) -> None:
        await self.link.call_with_retry("requeue", {"runId": run_id, "seq": seq})

    async def decline(self, claim: Claim, reason: str, usage: Usage | None = None) -> bool:
        """Hands a job to the other workers. Returns False if all of them have declined it too."""
        return bool(await self.write_fenced("decline", claim, reason=reason, usage=usage))

    async def fail_call(self, run_id: str, seq: int, cause: str, worker: str) -> None:
        request = {"runId": run_id, "seq": seq, "cause": cause, "worker": worker}
        await self.link.call_with_retry("fail_call", request)

    async def renew(self, claim: Claim) -> bool:
        """Takes the job back if it was queued again and nobody has claimed it since."""
        return bool(await self.write_fenced("claim", claim, renewal=True))

    async def release(
        self, claim: Claim, reason: str, *, is_loss: bool, folder: FolderState | None = None
    ) -> None:
        await self.write_fenced("release", claim, reason=reason, isLoss=is_loss, folder=folder)

    async def commit(
        self,
        claim: Claim,
        seen: CommitBase,
        notes: Sequence[Note],
        steps: Sequence[ScheduleCall | TimerFired],
        outcome: RunOutcome | None,
    ) -> int:
        """Records what the script has done, and returns the ledger's length."""
        reply = await self.write_fenced(
            "commit", claim, seen=seen, notes=notes, steps=steps, outcome=outcome
        )
        return int(reply)

    async def report(
        self,
        claim: Claim,
        usage: Usage | None,
        cost: RequestCost | None = None,
        journal: JournalPiece | None = None,
    ) -> bool:
        """Records an attempt's usage and journal so far. With `cost`, its request has ended.

        Returns whether the attempt should give up its worker at its next turn.
        """
        return bool(
            await self.write_fenced("report", claim, usage=usage, cost=cost, journal=journal)
        )

    async def reserve(self, claim: Claim, wanted: Reservation) -> tuple[int, Usage] | None:
        """Returns the output tokens granted and the run's charges, or None if it must wait."""
        reply = await self.write_fenced("reserve", claim, wanted=wanted)
        return (reply[0], Usage.model_validate_json(reply[1])) if reply else None

    async def park_call(
        self,
        claim: Claim,
        parking: Parking,
        usage: Usage | None = None,
        journal: JournalPiece | None = None,
        folder: FolderState | None = None,
    ) -> None:
        fields = msgspec.to_builtins(parking)
        await self.write_fenced(
            "park", claim, **fields, usage=usage, journal=journal, folder=folder
        )

    async def park_script(self, claim: Claim, length: int, wake_at: int | None) -> bool:
        """Parks a script that has seen `length` entries, unless something is still moving."""
        holdup = "its script has nothing to do for now"
        return bool(
            await self.write_fenced("park", claim, holdup=holdup, length=length, wakeAt=wake_at)
        )

    async def take_turn(self, claim: Claim) -> str:
        """Waits until this attempt alone may land an edit, and returns the head to land it on."""
        head: bytes = await self._in_turn("take_turn", claim)
        return head.decode()

    async def finish(
        self,
        claim: Claim,
        result: CallResult,
        journal: JournalPiece | None = None,
        folder: FolderState | None = None,
    ) -> None:
        await self.write_fenced("finish", claim, result=result, journal=journal, folder=folder)

    async def _in_turn(self, transition: str, claim: Claim, **fields: object) -> Any:
        if (reply := await self.write_fenced(transition, claim, **fields)) is not None:
            return reply
        called = asyncio.Event()
        channel = run_channel(claim.run_id, f"turn:{claim.seq}")
        with self.link.pubsub.listening(channel, lambda _: called.set()):
            while reply is None:
                # A worker that was given up for dead has lost its place, and nobody will call it.
                with suppress(TimeoutError):
                    await asyncio.wait_for(called.wait(), _ASK_AGAIN_SECONDS)
                called.clear()
                reply = await self.write_fenced(transition, claim, **fields)
        return reply

    async def write_fenced(self, transition: str, claim: Claim, **fields: object) -> Any:
        reply = await self.link.call_with_retry(transition, msgspec.to_builtins(claim) | fields)
        if isinstance(reply, bytes) and reply in _REFUSALS:
            raise _REFUSALS[reply]
        return reply
