"""Where runs go: the seam between the client and a fleet or an embedded engine."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.queues import DEFAULT_POOL, queue_name, unserved
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.settings import Settings
from workflow_engine.core.workers import Capabilities
from workflow_engine.policy.eligibility import (
    capabilities_of,
    model_refusal,
    refusal,
    sandbox_warning,
)
from workflow_engine.store.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidates:
    """The workers that may get a run's jobs. A run is refused only if none of them can serve it."""

    agents: Sequence[Capabilities]
    runs: Sequence[Capabilities] = ()

    def refusal(self, config: RunConfig) -> WorkflowError | None:
        by_agents = _if_all(refusal(config, worker, "agents") for worker in self.agents)
        return by_agents or _if_all(refusal(config, worker, "runs") for worker in self.runs)

    def model_refusal(self, config: RunConfig, name: str) -> WorkflowError | None:
        return _if_all(model_refusal(config, worker, name) for worker in self.agents)

    def stand_in_for(self, config: RunConfig, name: str) -> str | None:
        """Returns the model that serves calls which name a Claude model that has no alias."""
        forces = (config.force_model, *(worker.force_model for worker in self.agents))
        found = {worker.stand_in_for(config, name) or "" for worker in self.agents}
        names = sorted({name.partition("@")[0] for name in found if name})
        return None if any(forces) else " or ".join(names) or None

    @property
    def mcp_servers(self) -> set[str] | None:
        """Returns the servers that any of the workers has, or None if one does not say."""
        if any(worker.mcp_servers is None for worker in self.agents):
            return None
        return {name for worker in self.agents for name in worker.mcp_servers or ()}


class WorkerSource(Protocol):
    async def workers(self, pool: str) -> Candidates: ...


class Host(WorkerSource, Protocol):
    pool: str
    is_embedded: bool
    default_concurrency: int
    """The most calls at once in a run that sets no cap. 0 is the slots of the live workers."""

    async def open(self) -> Store: ...

    async def close(self) -> None: ...

    async def accept(self, config: RunConfig, *, detach: bool) -> None:
        """Gets ready to serve a run, and warns of anything that will hold it up."""


class FleetHost:
    pool = DEFAULT_POOL
    is_embedded = False
    default_concurrency = 0

    def __init__(self, settings: Settings, url: str) -> None:
        # A client's own sandbox says nothing about a worker's.
        self._settings = settings.model_copy(update={"sandbox_probe": False})
        self._store = Store(url)
        self._served: set[str] = set()
        self._sandboxes: dict[str, set[str | None]] = {}
        """Those of each pool's agent workers."""

    async def open(self) -> Store:
        return await self._store.__aenter__()

    async def close(self) -> None:
        await self._store.__aexit__()

    async def workers(self, pool: str) -> Candidates:
        workers = await self._store.fleet.workers()
        self._served = {queue for info in workers for queue in info.slots}
        queue = queue_name("agents", pool)
        agents = [info.capabilities for info in workers if queue in info.slots]
        if not agents:  # The run will wait for one, which may be like the last or like this.
            last = await self._store.fleet.last_worker(queue)
            agents = [*([last.capabilities] if last else []), capabilities_of(self._settings)]
        self._sandboxes[pool] = {worker.sandbox for worker in agents}
        queue = queue_name("runs", self.pool)
        return Candidates(agents, [info.capabilities for info in workers if queue in info.slots])

    async def accept(self, config: RunConfig, *, detach: bool) -> None:
        for queue in (queue_name("runs", self.pool), queue_name("agents", config.pool)):
            if queue not in self._served:
                logger.warning("%s", unserved(queue))
        for sandbox in self._sandboxes.get(config.pool, ()):
            if warning := sandbox_warning(config, sandbox):
                logger.warning("warning: %s", warning)


def _if_all(refusals: Iterable[WorkflowError | None]) -> WorkflowError | None:
    found = list(refusals)
    return found[0] if found and all(found) else None
