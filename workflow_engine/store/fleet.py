"""Workers: who is alive, and what becomes of the work of those who are not."""

import json
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import NamedTuple, get_args

from workflow_engine.core.queues import Role, queue_name
from workflow_engine.core.workers import WorkerInfo
from workflow_engine.machine.liveness import this_process
from workflow_engine.store import codec
from workflow_engine.store.link import Link
from workflow_engine.store.pubsub import Subscriber
from workflow_engine.store.records import Claim, TaskEvent


class Beat(NamedTuple):
    has_joined: bool
    """Whether the worker is new to the fleet, or had been taken for dead."""
    task_events: list[TaskEvent]
    absent: dict[str, str]
    """The process of each worker whose subscription is gone."""


class FleetStore:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def beat(
        self, worker_id: str, info: WorkerInfo, *, is_first: bool, dead: Iterable[str] = ()
    ) -> Beat:
        """Reports that a worker is alive, and that the workers `dead` on its machine are not."""
        request = {
            "workerId": worker_id,
            "worker": info.name,
            "info": codec.as_text(info),
            "isFirst": is_first,
            "process": this_process(),
            "dead": dict.fromkeys(dead, True),
            **self._link.signs_of_restart(),
        }
        has_joined, events, absent = await self._link.call_with_retry("beat", request)
        return Beat(
            bool(has_joined), [codec.decode(text, TaskEvent) for text in events], json.loads(absent)
        )

    def present(self, worker_id: str, on_revoked: Subscriber) -> AbstractContextManager[None]:
        """Subscribes to the worker's revoked claims. The subscription shows that it is alive."""
        return self._link.pubsub.listening(f"wfe:worker:{worker_id}", on_revoked)

    async def leave(self, worker_id: str) -> None:
        await self._link.call_with_retry("leave", {"workerId": worker_id})

    async def claims(self, worker_id: str, name: str) -> list[Claim]:
        """Returns the claims that Redis believes the worker to hold."""
        flat = await self._link.request("read_fleet", {"view": "claims", "workerId": worker_id})
        jobs = {token: job.split("-") for token, job in codec.as_dict(flat).items()}
        return [
            Claim(run_id=run_id, seq=int(seq), token=token, worker_id=worker_id, worker=name)
            for token, (run_id, seq) in jobs.items()
        ]

    async def workers(self) -> list[WorkerInfo]:
        stored = await self._link.request("read_fleet", {"view": "workers"})
        return [_worker_info(text, problem) for text, problem in stored]

    async def set_problem(self, worker_id: str, problem: str | None) -> None:
        await self._link.call_with_retry("set_problem", {"workerId": worker_id, "problem": problem})

    async def last_worker(self, queue: str) -> WorkerInfo | None:
        """Returns the newest worker that has served `queue`, even if it is gone."""
        text = await self._link.request("read_fleet", {"view": "lastWorker", "queue": queue})
        return WorkerInfo.model_validate_json(text) if text else None

    async def queue_depths(self) -> dict[str, int]:
        """Returns the number of waiting, queued and running calls in each queue that has any."""
        counts = codec.as_dict(await self._link.request("read_fleet", {"view": "counts"}))
        return {
            name.removeprefix("calls:"): int(count)
            for name, count in counts.items()
            if name.startswith("calls:")
        }

    async def archive_problem(self) -> str | None:
        fields = codec.as_dict(await self._link.request("read_fleet", {"view": "counts"}))
        return fields.get("archiveProblem")

    async def totals(self) -> dict[str, float]:
        """Returns the counters of calls by outcome, and of each unit of `Usage`, in camelCase."""
        counts = codec.as_dict(await self._link.request("read_fleet", {"view": "counts"}))
        return {
            name.removeprefix("total:"): float(amount)
            for name, amount in counts.items()
            if name.startswith("total:")
        }

    async def active_pools(self) -> list[str]:
        """Returns the pool of each unsettled run."""
        pools = await self._link.request("read_fleet", {"view": "activePools"})
        return [pool.decode() for pool in pools]

    async def abandon(self, pool: str, cause: str) -> None:
        queues = [queue_name(role, pool) for role in get_args(Role)]
        await self._link.request("abandon", {"pool": pool, "cause": cause, "queues": queues})


@lru_cache(1024)  # Every start reads them all, and they seldom change.
def _worker_info(text: bytes, problem: bytes | None) -> WorkerInfo:
    info = WorkerInfo.model_validate_json(text)
    info.problem = problem.decode() if problem else None
    return info
