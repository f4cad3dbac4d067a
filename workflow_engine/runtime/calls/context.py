"""What a worker brings to each of its attempts."""

import asyncio
import hashlib
import math
from dataclasses import dataclass

from workflow_engine.core.runs import RunConfig
from workflow_engine.core.settings import Settings
from workflow_engine.core.workers import Capabilities
from workflow_engine.providers.models import resolve_model
from workflow_engine.providers.registry import Providers
from workflow_engine.store.jobs import JobStore
from workflow_engine.store.records import RateLimit


@dataclass(frozen=True)
class WorkerContext:
    settings: Settings
    capabilities: Capabilities
    providers: Providers
    jobs: JobStore
    is_stopping: asyncio.Event

    def rate_limit_for(self, config: RunConfig, asked: str | None) -> RateLimit | None:
        """Returns a model's rate limit. Aliases of one model at one endpoint share it."""
        name = None if asked is None else self.capabilities.model_for(config, asked)
        if name is None or not self.capabilities.features_for(config).calls_model:
            return None
        alias = resolve_model(self.settings, name)
        return RateLimit(
            id=hashlib.sha256(f"{alias.id} {alias.base_url}".encode()).hexdigest()[:16],
            max_concurrent=alias.max_concurrent or 0,
            gap_ms=60_000 / (alias.requests_per_minute or math.inf),
        )
