"""What a resumed run can reuse: the results and timers of the run before it, in ledger order."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from workflow_engine.core.errors import RunNotFoundError
from workflow_engine.store.records import Entry
from workflow_engine.store.runs import Runs


@dataclass(frozen=True)
class OldResult:
    origin: str
    digest: str
    rank: int
    """Which of the run's equal calls it answered; for a timer, its id."""
    entry: Entry


@dataclass
class History:
    results: list[OldResult] = field(default_factory=list)
    calls: Counter[str] = field(default_factory=Counter)
    """How often each call was made, whatever became of it."""
    heads: list[str] = field(default_factory=list)
    """The git commits that hold the results' edits."""


def timer_digest(delay_ms: int) -> str:
    return f"timer:{delay_ms}"


async def load_history(runs: Runs, run_id: str | None) -> History:
    """A run that stopped while it was still reusing passes on what it had not yet used."""
    history, used = History(), set[str | None]()
    with suppress(RunNotFoundError):  # the run before has been pruned
        while run_id:
            calls, ranks, is_reusing = Counter[str](), {}, True
            for seq, digest in sorted((await runs.digests(run_id)).items()):
                calls[digest] += 1
                ranks[seq] = digest, calls[digest]
            history.calls |= calls
            async for entry in runs.entries(run_id):
                used.add(entry.origin)
                is_reusing &= not (entry.ends_reuse and entry.outcome != "cancelled")
                origin = f"{run_id}:{entry.position}"
                if entry.type == "timer" and origin not in used:
                    digest = timer_digest(entry.delay_ms)
                    history.results.append(OldResult(origin, digest, entry.timer, entry))
                elif entry.outcome == "completed" and origin not in used:
                    history.results.append(OldResult(origin, *ranks[entry.seq], entry))
            record = await runs.record(run_id)
            history.heads += filter(None, [record.head])
            run_id = record.resumed_from if is_reusing else None
    return history
