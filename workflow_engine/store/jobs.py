"""Jobs, as workers claim and finish them. Every write here is fenced by the claim's token."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from workflow_engine.core.calls import Call
from workflow_engine.core.runs import Program, Terms
from workflow_engine.core.usage import Usage
from workflow_engine.store import codec
from workflow_engine.store.ledger import RewoundError
from workflow_engine.store.link import Link
from workflow_engine.store.records import (
    Claim,
    Committed,
    Ending,
    Firing,
    Note,
    Order,
    Outcome,
    RunRecord,
    Step,
)


class FencedError(Exception):
    """The job has passed to another claim."""


@dataclass(frozen=True)
class ClaimedRun:
    now: int
    record: RunRecord
    program: Program
    terms: Terms


class Jobs:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def claim_run(self, claim: Claim) -> ClaimedRun | None:
        reply = await self._link.insist("claim", claim)
        if reply is None:
            return None
        now, record, program, terms = reply
        return ClaimedRun(
            now,
            RunRecord.model_validate_json(record),
            Program.model_validate_json(program),
            Terms.model_validate_json(terms),
        )

    async def claim_call(self, claim: Claim) -> Call | None:
        reply = await self._link.insist("claim", claim)
        return codec.decode(reply[0], Call) if reply else None

    async def renew(self, claim: Claim) -> bool:
        """Takes the job back if it was queued again and nobody has claimed it since."""
        return bool(await self._write("claim", claim, renewal=True))

    async def release(self, claim: Claim, reason: str, *, is_loss: bool) -> None:
        await self._write("release", claim, reason=reason, isLoss=is_loss)

    async def commit(
        self,
        claim: Claim,
        seen: Committed,
        notes: Sequence[Note],
        steps: Sequence[Order | Firing],
        outcome: Outcome | None,
    ) -> int:
        """Gives the ledger's length."""
        match await self._write(
            "commit", claim, seen=seen, notes=notes, steps=steps, outcome=outcome
        ):
            case b"fenced":
                raise FencedError
            case b"rewound":
                raise RewoundError
            case length:
                return int(length)

    async def report(self, claim: Claim, usage: Usage) -> None:
        await self._write("report", claim, usage=usage)

    async def finish(
        self, claim: Claim, ending: Ending, usage: Usage | None, transcript: Sequence[Step]
    ) -> bool:
        """Whether the ending was recorded."""
        steps = codec.as_text(transcript) if transcript else None
        return bool(
            await self._write("finish", claim, ending=ending, usage=usage, transcript=steps)
        )

    async def _write(self, transition: str, claim: Claim, **fields: object) -> Any:
        request = msgspec.to_builtins(claim) | codec.present(fields)
        return await self._link.insist(transition, request)
