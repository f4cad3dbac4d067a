"""What a worker can do, as it tells the fleet. Endpoints and keys are no part of it."""

from collections.abc import Iterable
from typing import Self

from workflow_engine.core.models import JsonModel
from workflow_engine.core.settings import Settings


class Abilities(JsonModel):
    providers: list[str]
    models: list[str]
    """Its aliases."""
    provider: str
    model: str | None = None
    """With `provider`, what it uses for a run that names none."""

    @classmethod
    def of(cls, settings: Settings, providers: Iterable[str]) -> Self:
        return cls(
            providers=sorted(providers),
            models=sorted(settings.models),
            provider=settings.provider,
            model=settings.model,
        )


class Offer(JsonModel):
    name: str
    pool: str
    slots: dict[str, int]
    """By queue."""
    abilities: Abilities
