"""Runs, as clients start, read and stop them."""

import asyncio
import hashlib
import json
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress

from workflow_engine.core.calls import Call
from workflow_engine.core.errors import RunNotFoundError, invalid_argument
from workflow_engine.core.queues import queue_name
from workflow_engine.core.results import RunResult, RunSummary
from workflow_engine.core.runs import (
    Meta,
    RunConfig,
    RunSpec,
    ScriptBundle,
    check_run_id,
    new_id,
    run_not_found,
)
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import Changes, GitWorkspace
from workflow_engine.store import codec
from workflow_engine.store.entries import Entry, RunEnded
from workflow_engine.store.journal import JournalEntry, read_archived, read_journal, unpack_entry
from workflow_engine.store.ledger import LedgerReader, RewoundError
from workflow_engine.store.link import Link
from workflow_engine.store.pubsub import run_channel
from workflow_engine.store.records import (
    ChildStart,
    Cursor,
    FolderState,
    OpenJob,
    RunOutcome,
    RunPart,
    RunRecord,
    TranscriptStep,
)
from workflow_engine.store.schedules import ScheduleDraft

_RUNS_A_PAGE = 500
_JOBS_A_PAGE = 1000
_MAX_IDS_NAMED = 5
_ASK_AGAIN_SECONDS = 3


class RunStore:
    def __init__(self, link: Link) -> None:
        self.link = link

    async def start(
        self,
        run_id: str,
        spec: RunSpec,
        *,
        pool: str,
        concurrency: int = 0,
        key: str | None = None,
        resumed_from: str | None = None,
        is_sole_successor: bool = False,
        folder: FolderState | None = None,
        outcome: RunOutcome | None = None,
        fired: ScheduleDraft | None = None,
        child: ChildStart | None = None,
    ) -> str:
        """Creates a run. Returns `run_id`, or the id of the run that has `key` already.

        `fired` is saved in the same step. If it is out of date, nothing starts and the id is empty.
        """
        bundle, config = spec.bundle, spec.config
        git = config.workspace if isinstance(config.workspace, GitWorkspace) else None
        record = {
            "runId": run_id,
            "name": bundle.meta.name,
            "pool": pool,
            "parent": config.parent,
            "key": key,
            "digest": key and digest_of(spec),
            "resumedFrom": resumed_from,
            "maxConcurrent": config.limits.max_concurrent_agents or concurrency,
            "maxAttempts": config.limits.max_attempts,
            "graceMs": config.limits.dispose_grace_ms,
            "budget": config.budget,
            "maxCost": config.max_cost,
            "webhook": config.webhook,
            "webhookOn": config.webhook and config.webhook_on,
            "callsUntilPause": config.pause_after,
            "dryRun": config.dry_run or None,
            "head": git and git.base,
            "mustPublish": git and git.writable,
            "folder": folder,
            "repositories": len(config.repositories) or None,
        }
        event = {
            "type": "workflow/start",
            "meta": bundle.meta,
            "parent": config.parent,
            "workspace": config.workspace,
            "repositories": len(config.repositories) or None,
            "rights": config.rights,
            "dryRun": config.dry_run or None,
        }
        request = {
            "record": record,
            "bundle": codec.as_text(bundle),
            "config": codec.as_text(config),
            "meta": codec.as_text(bundle.meta),
            "event": codec.as_text(
                {name: fact for name, fact in event.items() if fact is not None}
            ),
            "queue": queue_name("runs", pool),
            "outcome": outcome,
            "isSoleSuccessor": is_sole_successor,
            "fired": fired and fired.as_swap(),
            "child": child,
            "earlierChildren": [each.earlier for each in config.repositories if each.earlier],
        }
        started: bytes = await self.link.request("start", request)
        return started.decode()

    async def stop(self, run_id: str, outcome: RunOutcome) -> bool:
        """Stops a run.

        Returns whether it has ended, which it has unless a branch must be pushed.
        """
        is_settled = await self.link.request("stop", {"runId": run_id, "outcome": outcome})
        if is_settled is None:
            raise run_not_found(run_id)
        return bool(is_settled)

    async def pause(self, run_id: str) -> bool:
        """Pauses a run, unless it has an outcome. Returns whether it is paused."""
        return bool(await self.link.request("pause", {"runId": run_id}))

    async def unpause(
        self,
        run_id: str,
        revised: RunConfig | None,
        pause_after: int | None,
        children: Mapping[str, RunConfig] | None = None,
    ) -> None:
        """Lets a run go on, and with it those of its children whose new configs are given."""
        request = {
            "runId": run_id,
            "pauseAfter": pause_after,
            "children": {child: _revision(config) for child, config in (children or {}).items()},
        }
        await self.link.request("unpause", request | (_revision(revised) if revised else {}))

    async def answer(self, run_id: str, seq: int, value: str) -> bool:
        """Ends a question with this JSON text. Returns False if the question is not open."""
        request = {"runId": run_id, "seq": seq, "value": value, "token": new_id()}
        return bool(await self.link.request("answer", request))

    async def settle(self, run_id: str, changes: Changes | None) -> None:
        await self.link.call_with_retry("settle", {"runId": run_id, "changes": changes})

    async def delete(self, run_id: str) -> bool:
        return bool(await self.link.request("delete", {"runId": run_id}))

    async def now(self) -> int:
        """Returns the time on Redis's clock, which every stored time comes from."""
        return int(await self.link.request("read_schedules", {"view": "now"}))

    async def resolve(self, prefix: str) -> str:
        """Returns the one run's id that starts with `prefix`. A whole id is not looked up."""
        if not re.fullmatch(r"[0-9a-f]{1,15}", prefix):
            return check_run_id(prefix)
        ids = [found.decode() for found in await self.link.request("read_runs", {"prefix": prefix})]
        if len(ids) > 1:
            named = ", ".join(ids[:_MAX_IDS_NAMED]) + (", …" if ids[_MAX_IDS_NAMED:] else "")
            raise invalid_argument(
                f"{len(ids):,} runs have an id that starts with {prefix} ({named}); give more of it"
            )
        if not ids:
            raise run_not_found(prefix)
        return str(ids[0])

    async def record(self, run_id: str) -> RunRecord:
        [text] = await self.link.request("read_runs", {"runId": run_id})
        if text is None:
            raise run_not_found(run_id)
        return RunRecord.model_validate_json(text)

    async def newest_successor(self, run_id: str) -> RunRecord:
        """Follows a run's resumes to the last that still exists, which may be the run itself."""
        record = await self.record(run_id)
        for successor in sorted(record.resumed_by, key=record.resumed_by.__getitem__, reverse=True):
            with suppress(RunNotFoundError):
                return await self.newest_successor(successor)
        return record

    async def meta(self, run_id: str) -> Meta:
        return Meta.model_validate_json(await self._field(run_id, "meta"))

    async def spec(self, run_id: str) -> RunSpec:
        bundle = ScriptBundle.model_validate_json(await self._field(run_id, "program"))
        return RunSpec(bundle, await self.config(run_id))

    async def config(self, run_id: str) -> RunConfig:
        return RunConfig.model_validate_json(await self._field(run_id, "terms"))

    async def result(self, run_id: str) -> RunResult | None:
        """Returns the run's result, or None if it has not ended."""
        text, value = await self._fields(run_id, "run", "record", "value")
        if text is None:
            raise run_not_found(run_id)
        return _result_of(text, value)

    async def wait_for_result(self, run_id: str) -> RunResult:
        news = asyncio.Queue[bytes | None]()
        with self.link.pubsub.listening(run_channel(run_id, "end"), news.put_nowait):
            while True:
                message = None
                with suppress(TimeoutError):  # a full Redis refuses subscriptions
                    async with asyncio.timeout(_ASK_AGAIN_SECONDS):
                        message = await news.get()
                record, _, value = (message or b"").partition(b"\n")
                if result := _result_of(record, value) if record else await self.result(run_id):
                    return result

    async def stopping_calls(self, run_id: str) -> int:
        """Returns how many of the run's cancelled calls have yet to stop."""
        return int(await self.link.request("read_fleet", {"view": "stopping", "runId": run_id}))

    async def newest_first(self, before: str | None = None) -> AsyncIterator[RunSummary]:
        request = {"limit": _RUNS_A_PAGE, "before": before}
        while page := await self.link.request("read_runs", request):
            for text in page:
                yield (record := RunRecord.model_validate_json(text).summary())
            request["before"] = record.run_id

    async def unsettled(self) -> list[RunRecord]:
        texts = await self.link.request("read_runs", {"active": True})
        return [RunRecord.model_validate_json(text) for text in texts]

    async def jobs(self, run_id: str, seqs: list[int]) -> dict[int, OpenJob]:
        """Returns those of these calls that have not ended."""
        texts = []
        for first in range(0, len(seqs), _JOBS_A_PAGE):
            texts += await self._fields(run_id, "jobs", *seqs[first : first + _JOBS_A_PAGE])
        return {job.seq: job for job in (codec.decode(text, OpenJob) for text in texts if text)}

    async def call(self, run_id: str, seq: int) -> Call | None:
        [text] = await self._fields(run_id, "calls", seq)
        return codec.decode(text, Call) if text else None

    async def journal(self, run_id: str, seq: int, settings: Settings) -> list[JournalEntry]:
        """Returns a call's journal. One that the archive cannot supply is a step that says why."""
        packed = await read_journal(self.link, run_id, seq)
        # This is read second, since the journal may be moved between two of its pages.
        [text] = await self._fields(run_id, "transcripts", seq)
        if text and not text.startswith(b"["):
            return await read_archived(text.decode(), run_id, seq, settings)
        if packed or not text:
            return list(map(unpack_entry, packed))
        steps = codec.decode(text, list[TranscriptStep])  # as format 1 kept them
        return [JournalEntry(step=step) for step in steps]

    async def digests(self, run_id: str) -> dict[int, str]:
        flat = await self.link.request("read_run", {"runId": run_id, "part": "digests"})
        return {int(seq): digest for seq, digest in codec.as_dict(flat).items()}

    async def entries(self, run_id: str, after: Cursor | None = None) -> AsyncIterator[Entry]:
        """Yields the entries that are in the ledger now."""
        reader = LedgerReader(run_id, self.link.request)
        reader.seen = after or reader.seen
        while page := await reader.next_page():
            for entry in page:
                yield entry

    async def follow(self, run_id: str, after: Cursor | None = None) -> AsyncIterator[list[Entry]]:
        """Yields the ledger in batches, up to the run's end.

        If Redis loses entries that were yielded, it starts again from position 1.
        """
        with self.reader(run_id) as ledger:
            ledger.seen = after or ledger.seen
            while True:
                try:
                    entries = await ledger.next_entries()
                except RewoundError:
                    ledger.rewind()
                    continue
                yield entries
                if entries and isinstance(entries[-1], RunEnded):
                    return

    @contextmanager
    def reader(self, run_id: str) -> Iterator[LedgerReader]:
        reader = LedgerReader(run_id, self.link.request)
        with self.link.pubsub.listening(run_channel(run_id, "ledger"), reader.on_message):
            yield reader

    async def _field(self, run_id: str, name: str) -> bytes:
        [text] = await self._fields(run_id, "run", name)
        if text is None:
            raise run_not_found(run_id)
        return text

    async def _fields(self, run_id: str, part: RunPart, *fields: str | int) -> list[bytes | None]:
        request = {"runId": run_id, "part": part, "fields": list(map(str, fields))}
        return list(await self.link.request("read_run", request))


def _revision(config: RunConfig) -> dict[str, object]:
    return {
        "config": codec.as_text(config),
        "budget": config.budget,
        "maxCost": config.max_cost,
        "maxConcurrent": config.limits.max_concurrent_agents or None,
        "maxTotalAgents": config.limits.max_total_agents,
    }


def _result_of(record_text: bytes, value: bytes | None) -> RunResult | None:
    record = json.loads(record_text)
    if "endedAt" not in record:
        return None
    return RunResult.model_validate(record | {"value": json.loads(value or "null")})


def digest_of(spec: RunSpec) -> str:
    return hashlib.sha256(
        codec.encode([spec.bundle.script.text, spec.bundle.args, spec.config.dry_run])
    ).hexdigest()
