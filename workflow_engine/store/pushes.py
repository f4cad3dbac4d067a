"""Counts the pushes to each remote, across all runs and machines."""

from workflow_engine.core.addresses import is_loopback, split_remote
from workflow_engine.core.runs import new_id
from workflow_engine.core.settings import Settings
from workflow_engine.store.jobs import JobStore
from workflow_engine.store.runs import RunStore


class PushCounter:
    def __init__(self, store: JobStore | RunStore, settings: Settings) -> None:
        self._link = store.link
        self._limit = settings.max_pushes_per_minute

    async def take(self, url: str, count: int) -> bool:
        """Counts the pushes if they fit in the limit. A remote on this machine has none."""
        if not (self._limit and (remote := split_remote(url))) or is_loopback(remote.host):
            return True
        request = {"remote": str(remote), "token": new_id(), "count": count, "limit": self._limit}
        return bool(await self._link.call_with_retry("take_pushes", request))
