"""What a worker can do, as it tells the fleet. Endpoints and keys are no part of it."""

from collections.abc import Iterable
from typing import Self

from workflow_engine.core.calls import Permission, with_implied
from workflow_engine.core.models import JsonModel
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.settings import ModelAlias, Settings


class Capabilities(JsonModel):
    providers: dict[str, str]
    """Each one's kind."""
    models: dict[str, ModelAlias]
    provider: str
    model: str | None = None
    force_model: str | None = None
    allow: list[Permission]
    workspaces: list[str]
    sandbox: str | None = None
    """The name of the sandbox that its commands run in, if it has looked and found one."""
    sandbox_fault: str | None = None
    """Why it has no sandbox, if it has looked and found none."""

    @classmethod
    def of(cls, settings: Settings, providers: Iterable[str]) -> Self:
        kinds = {name: table.kind for name, table in settings.providers.items()}
        return cls(
            providers={name: kinds.get(name, name) for name in sorted(providers)},
            models={
                name: ModelAlias(id=alias.id, prices=alias.prices)
                for name, alias in settings.models.items()
            },
            provider=settings.provider,
            model=settings.model,
            force_model=settings.force_model,
            allow=with_implied(settings.allow),
            workspaces=settings.workspaces,
        )

    def kind_for(self, config: RunConfig) -> str | None:
        return self.providers.get(config.provider or self.provider)

    def model_for(self, config: RunConfig, asked: str | None = None) -> str | None:
        return config.force_model or self.force_model or asked or config.model or self.model


class WorkerInfo(JsonModel):
    name: str
    pool: str
    slots: dict[str, int]
    """By queue."""
    capabilities: Capabilities
    problem: str | None = None
    """Why it has lately passed calls on to other workers."""
