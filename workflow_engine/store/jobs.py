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
from workflow_engine.store.ledger import RewoundError
from workflow_engine.store.link import Link
from workflow_engine.store.pubsub import run_channel
from workflow_engine.store.records import (
    Claim,
    CommitBase,
    FolderState,
    Note,
    RateLimit,
    RequestCost,
    Reservation,
    RunOutcome,
    RunRecord,
    ScheduleCall,
    TranscriptStep,
    Unfitness,
)


class FencedError(Exception):
    """The job has passed to another claim."""


class HeadMovedError(Exception):
    """Another edit has landed since this one was merged."""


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


class JobStore:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def claim_run(self, claim: Claim) -> ClaimedRun | None:
        reply = await self._write("claim", claim)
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
        match await self._write("claim", claim, rateLimit=rate_limit, unfitness=unfitness):
            case [call, *head]:
                return ClaimedCall(codec.decode(call, Call), head[0].decode() if head else None)
        return None

    async def requeue(self, run_id: str, seq: int) -> None:
        await self._link.call_with_retry("requeue", {"runId": run_id, "seq": seq})

    async def decline(self, claim: Claim, reason: str, usage: Usage | None = None) -> bool:
        """Hands a job to the other workers. Returns False if all of them have declined it too."""
        return bool(await self._write("decline", claim, reason=reason, usage=usage))

    async def fail_call(self, run_id: str, seq: int, cause: str, worker: str) -> None:
        request = {"runId": run_id, "seq": seq, "cause": cause, "worker": worker}
        await self._link.call_with_retry("fail_call", request)

    async def throttle(self, rate_limit: RateLimit) -> None:
        """Waits until the model may be sent another request."""
        has_waited = False
        while wait_ms := await self._link.call_with_retry(
            "throttle", {"rateLimit": rate_limit, "hasWaited": has_waited}
        ):
            await asyncio.sleep(abs(wait_ms) / 1000)
            has_waited = wait_ms > 0  # after a pause, it needs a new turn

    async def pause(self, rate_limit: RateLimit, seconds: float) -> None:
        await self._link.call_with_retry(
            "throttle", {"rateLimit": rate_limit, "pauseMs": seconds * 1000}
        )

    async def renew(self, claim: Claim) -> bool:
        """Takes the job back if it was queued again and nobody has claimed it since."""
        return bool(await self._write("claim", claim, renewal=True))

    async def release(self, claim: Claim, reason: str, *, is_loss: bool) -> None:
        await self._write("release", claim, reason=reason, isLoss=is_loss)

    async def commit(
        self,
        claim: Claim,
        seen: CommitBase,
        notes: Sequence[Note],
        steps: Sequence[ScheduleCall | TimerFired],
        outcome: RunOutcome | None,
    ) -> int:
        """Records what the script has done, and returns the ledger's length."""
        reply = await self._write(
            "commit", claim, seen=seen, notes=notes, steps=steps, outcome=outcome
        )
        return int(reply)

    async def report(
        self, claim: Claim, usage: Usage | None, cost: RequestCost | None = None
    ) -> None:
        """Records an attempt's usage so far. With `cost`, it also ends the reservation."""
        await self._write("report", claim, usage=usage, cost=cost)

    async def reserve(self, claim: Claim, reservation: Reservation) -> int:
        """Waits for room in the budget. Returns the output tokens granted, or 0 if it is spent."""
        return int(await self._in_turn("reserve", claim, **msgspec.to_builtins(reservation)))

    async def take_turn(self, claim: Claim) -> str:
        """Waits until this attempt alone may land an edit, and returns the head to land it on."""
        head: bytes = await self._in_turn("take_turn", claim)
        return head.decode()

    async def finish(
        self,
        claim: Claim,
        result: CallResult,
        transcript: Sequence[TranscriptStep] = (),
        folder: FolderState | None = None,
    ) -> None:
        steps = codec.as_text(transcript) if transcript else None
        await self._write("finish", claim, result=result, transcript=steps, folder=folder)

    async def _in_turn(self, transition: str, claim: Claim, **fields: object) -> Any:
        if (reply := await self._write(transition, claim, **fields)) is not None:
            return reply
        called = asyncio.Event()
        channel = run_channel(claim.run_id, f"turn:{claim.seq}")
        with self._link.pubsub.listening(channel, lambda _: called.set()):
            while reply is None:
                # A worker that was given up for dead has lost its place, and nobody will call it.
                with suppress(TimeoutError):
                    await asyncio.wait_for(called.wait(), _ASK_AGAIN_SECONDS)
                called.clear()
                reply = await self._write(transition, claim, **fields)
        return reply

    async def _write(self, transition: str, claim: Claim, **fields: object) -> Any:
        reply = await self._link.call_with_retry(transition, msgspec.to_builtins(claim) | fields)
        if isinstance(reply, bytes) and reply in _REFUSALS:
            raise _REFUSALS[reply]
        return reply
