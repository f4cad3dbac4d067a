"""Where runs go: the seam between the client and a fleet or an embedded engine."""

from collections.abc import Sequence
from typing import Protocol

from workflow_engine.core.errors import WorkflowError, cannot_start
from workflow_engine.core.offers import Abilities
from workflow_engine.core.provider_settings import ModelAlias
from workflow_engine.core.queues import DEFAULT_POOL, queue_name
from workflow_engine.core.runs import Terms
from workflow_engine.core.settings import Settings
from workflow_engine.providers.model_names import model_fault
from workflow_engine.providers.registry import provider_names, validate_providers
from workflow_engine.store.store import Store


class Host(Protocol):
    pool: str
    is_embedded: bool

    async def open(self) -> Store: ...

    async def close(self) -> None: ...

    async def accept(self, terms: Terms, *, detach: bool) -> Terms:
        """Gets ready to serve a run, or refuses it. Gives the terms that it will have."""


class FleetHost:
    pool = DEFAULT_POOL
    is_embedded = False

    def __init__(self, settings: Settings, url: str) -> None:
        self._settings = settings
        self._store = Store(url)

    async def open(self) -> Store:
        return await self._store.__aenter__()

    async def close(self) -> None:
        await self._store.__aexit__()

    async def accept(self, terms: Terms, *, detach: bool) -> Terms:
        queue = queue_name("agents", self.pool)
        offers = await self._store.fleet.offers()
        workers = [offer.abilities for offer in offers if queue in offer.slots]
        if not workers:  # The run will wait for one, which may be like the last or like this.
            last = await self._store.fleet.last_offer(queue)
            workers = [*([last.abilities] if last else []), own_abilities(self._settings)]
        check_served(terms, workers)
        return terms


def own_abilities(settings: Settings) -> Abilities:
    validate_providers(settings)
    return Abilities.of(settings, provider_names(settings))


def check_served(terms: Terms, workers: Sequence[Abilities]) -> None:
    """Refuses a run that none of `workers` could serve."""
    refusals = [_refusal(terms, worker) for worker in workers]
    if all(refusals) and refusals[0]:
        raise refusals[0]


def _refusal(terms: Terms, worker: Abilities) -> WorkflowError | None:
    provider, model = terms.provider or worker.provider, terms.model or worker.model
    if provider not in worker.providers:
        known = ", ".join(worker.providers)
        return cannot_start(f"unknown provider {provider!r}; use one of {known}")
    if provider != "model":
        return None
    if model is None:
        return cannot_start(
            "no model is configured; pass --model, set WFE_MODEL, or set `model` in wfe.toml. "
            "`local` needs no key"
        )
    aliases = Settings(models=dict.fromkeys(worker.models, ModelAlias(id="local")))
    fault = model_fault(aliases, model)
    return cannot_start(fault) if fault else None
