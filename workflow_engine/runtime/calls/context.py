"""What a worker brings to each of its attempts."""

import asyncio
from dataclasses import dataclass

lazy from opentelemetry.trace import TracerProvider

from workflow_engine.core.runs import RunConfig
from workflow_engine.core.settings import Settings
from workflow_engine.core.workers import Capabilities
from workflow_engine.providers.models import resolve_model
from workflow_engine.providers.rate_limits import rate_limit_of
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
    tracer_provider: TracerProvider | None = None

    def rate_limit_for(self, config: RunConfig, asked: str | None) -> RateLimit | None:
        """Returns a model's rate limit. Aliases of one model at one endpoint share it."""
        name = None if asked is None else self.capabilities.model_for(config, asked)
        if name is None or config.batch or not self.capabilities.features_for(config).calls_model:
            return None
        return rate_limit_of(self.settings, resolve_model(self.settings, name))
