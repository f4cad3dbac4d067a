"""Finds the children of a run that has many repositories."""

import asyncio
from contextlib import suppress

from workflow_engine.core.errors import RunNotFoundError
from workflow_engine.core.repositories import Child, Repository, child_id
from workflow_engine.store.records import RunRecord
from workflow_engine.store.runs import RunStore


async def children_of(runs: RunStore, parent_id: str) -> list[tuple[Repository, RunRecord | None]]:
    """Returns each repository with its run, which is an earlier parent's if this one started none.

    A repository in which nothing has run has None.
    """

    async def find(seq: int, repository: Repository) -> tuple[Repository, RunRecord | None]:
        for run_id in _runs_in(repository, parent_id, seq):
            with suppress(RunNotFoundError):
                return repository, await runs.record(run_id)
        return repository, None

    repositories = (await runs.config(parent_id)).repositories
    return await asyncio.gather(*(find(*each) for each in enumerate(repositories, 1)))


async def list_children(runs: RunStore, parent_id: str) -> list[Child]:
    return [
        Child(workspace=repository.address, run=child and child.summary())
        for repository, child in await children_of(runs, parent_id)
    ]


async def child_ids(runs: RunStore, parent_id: str) -> list[str]:
    """Returns the id of each run that the parent may have started, or has taken over."""
    numbered = enumerate((await runs.config(parent_id)).repositories, 1)
    return [run_id for seq, each in numbered for run_id in _runs_in(each, parent_id, seq)]


def _runs_in(repository: Repository, parent_id: str, seq: int) -> list[str]:
    """Returns the newer first."""
    return [*filter(None, [child_id(parent_id, seq), repository.earlier])]
