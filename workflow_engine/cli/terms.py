"""The flags that set a run's terms, which `run`, `schedule add`, `mcp` and `serve` all take."""

from dataclasses import dataclass
from typing import cast

from workflow_engine.api import Engine
from workflow_engine.client.options import RunDefaults


@dataclass(frozen=True, kw_only=True)
class TermsFlags:
    provider: str | None
    model: str | None
    force_model: str | None
    workspace: str | None
    branch: str | None
    allow: str | None
    pool: str | None
    budget: int | None
    max_cost: float | None
    max_concurrent_agents: int | None
    max_total_agents: int | None

    def engine(self) -> Engine:
        return Engine(
            max_concurrent_agents=self.max_concurrent_agents, max_total_agents=self.max_total_agents
        )

    def grant(self) -> RunDefaults:
        rights = None if self.allow is None else self.allow.replace(",", " ").split()
        return RunDefaults(
            subagent_provider=self.provider,
            model=self.model,
            force_model=self.force_model,
            workspace=self.workspace,
            branch=self.branch,
            allow=cast("list[Right] | None", rights),  # the engine checks the words
            pool=self.pool,
            budget=self.budget,
            max_cost=self.max_cost,
        )
