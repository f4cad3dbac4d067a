"""What a worker brings to each of its attempts."""

import hashlib
import math
from dataclasses import dataclass

from workflow_engine.core.offers import Abilities
from workflow_engine.core.runs import Terms
from workflow_engine.core.settings import Settings
from workflow_engine.providers.model_names import resolve_model
from workflow_engine.providers.registry import Providers
from workflow_engine.store.jobs import Jobs
from workflow_engine.store.records import Gate


@dataclass(frozen=True)
class Means:
    settings: Settings
    abilities: Abilities
    providers: Providers
    jobs: Jobs

    def gate_for(self, terms: Terms, asked: str | None) -> Gate | None:
        """Aliases of one model at one endpoint share its limits."""
        name = None if asked is None else self.abilities.model_for(terms, asked)
        if name is None or self.abilities.kind_for(terms) == "echo":
            return None
        alias = resolve_model(self.settings, name)
        return Gate(
            id=hashlib.sha256(f"{alias.id} {alias.base_url}".encode()).hexdigest()[:16],
            seats=alias.max_concurrent or 0,
            gap_ms=60_000 / (alias.requests_per_minute or math.inf),
        )
