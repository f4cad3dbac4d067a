"""Whoever is told what becomes of a worker's jobs."""

from typing import Protocol

from workflow_engine.store.records import Notice


class Watcher(Protocol):
    def began(self, run_id: str, seq: int, facts: dict[str, str | None]) -> None:
        """This worker has claimed a job."""

    def ended(self, notice: Notice) -> None:
        """A job has ended or been queued again, and its own worker may not have said so."""
