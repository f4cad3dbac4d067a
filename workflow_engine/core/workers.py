"""What a worker can do, as it tells the fleet. Endpoints and keys are no part of it."""

import re
from typing import Self

from workflow_engine.core.calls import with_implied
from workflow_engine.core.model_settings import ModelAlias
from workflow_engine.core.models import JsonModel
from workflow_engine.core.options import Permission
from workflow_engine.core.runs import VERBATIM, RunConfig
from workflow_engine.core.settings import Settings

NEWEST_CLAUDE = {
    "sonnet": "claude-sonnet-5-6",
    "opus": "claude-opus-5-6",
    "haiku": "claude-haiku-5-5",
    "fable": "claude-fable-5-2",
}
CLAUDE_NAME = re.compile(rf"({'|'.join(NEWEST_CLAUDE)}|claude-[\w.-]+)(?:\[1m\])?")
"""A model as Claude Code names it. `[1m]` asks that program for a long context."""


class ProviderFeatures(JsonModel, frozen=True):
    """What a provider can do. It declares these as `features`, on its class or other factory."""

    reports_cost: bool = False
    """Whether it gives `recorder.spend` a cost, without which `--max-cost` is refused."""
    obeys_rights: bool = False
    """Whether a call without rights changes no file, and so can share a read-only checkout."""
    uses_aliases: bool = False
    """Whether a call's model must be an alias or a model id, which is checked before the run."""
    saves_turns: bool = False
    """Whether it saves its turns, and goes on from `recorder.saved`."""
    takes_attachments: bool = False
    """Whether it shows `call.attachments` to the model. If not, a call with any is refused."""
    caches_answers: bool = False
    """Whether it keeps and reuses answers under a call's `cache_key`, as `--cache` asks."""
    sends_batches: bool = False
    """Whether it can put its requests in a vendor's batches, without which `--batch` is refused."""
    calls_model: bool = True
    """Whether the rate limits of a call's model apply to it."""


_NO_FEATURES = ProviderFeatures()


class Capabilities(JsonModel):
    providers: dict[str, ProviderFeatures]
    models: dict[str, ModelAlias]
    provider: str
    model: str | None = None
    force_model: str | None = None
    allow: list[Permission]
    workspaces: list[str]
    mcp_servers: list[str] | None = None
    """None for a worker of an earlier release, which does not say."""
    sandbox: str | None = None
    """The name of the sandbox that its commands run in, if it has looked and found one."""
    sandbox_fault: str | None = None
    """Why it has no sandbox, if it has looked and found none."""

    @classmethod
    def of(cls, settings: Settings, providers: dict[str, ProviderFeatures]) -> Self:
        return cls(
            providers=providers,
            models={
                name: ModelAlias(id=alias.id, prices=alias.prices)
                for name, alias in settings.models.items()
            },
            provider=settings.provider,
            model=settings.model,
            force_model=settings.force_model,
            allow=with_implied(settings.allow),
            workspaces=settings.workspaces,
            mcp_servers=list(settings.mcp),
        )

    def provider_for(self, config: RunConfig) -> str:
        return config.provider or self.provider

    def features_for(self, config: RunConfig) -> ProviderFeatures:
        return self.providers.get(self.provider_for(config), _NO_FEATURES)

    def model_for(self, config: RunConfig, asked: str | None = None) -> str | None:
        """Returns the model of a call that names `asked`."""
        if forced := config.force_model or self.force_model:
            return forced
        if not asked:
            return config.model or self.model
        return self.stand_in_for(config, asked) or asked.removeprefix(VERBATIM)

    def stand_in_for(self, config: RunConfig, asked: str) -> str | None:
        """Returns what a Claude model's name means, or None if `asked` needs no stand-in.

        `ID@ALIAS` is the model ID at that alias's endpoint.
        """
        own, claude = config.model or self.model, CLAUDE_NAME.fullmatch(asked)
        if not (own and claude and self.features_for(config).uses_aliases) or asked in self.models:
            return None
        if claude[1] in self.models:
            return claude[1]
        own_id = self.models[own].id if own in self.models else own
        wanted = f"anthropic:{NEWEST_CLAUDE.get(claude[1], claude[1])}"
        if wanted == own_id or not own_id.startswith("anthropic:claude-"):
            return own
        return f"{wanted}@{own}" if own in self.models else wanted


class WorkerInfo(JsonModel):
    name: str
    version: str | None = None
    """The release of the engine that it runs."""
    pool: str
    slots: dict[str, int]
    """How many jobs it takes at once from each queue."""
    capabilities: Capabilities
    problem: str | None = None
    """Why it has lately passed calls on to other workers."""
