"""Whether a worker can serve a run. The client asks before a start, and a worker before a claim."""

from workflow_engine.core.calls import needs_sandbox
from workflow_engine.core.errors import (
    ErrorCode,
    InvalidSettingsError,
    WorkflowError,
    cannot_start,
    invalid_argument,
)
from workflow_engine.core.queues import Role
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.settings import Settings
from workflow_engine.core.workers import Capabilities
from workflow_engine.core.workspaces import FolderWorkspace, GitWorkspace
from workflow_engine.providers.models import batch_fault, has_batches, model_fault, resolve_model
from workflow_engine.providers.prices import prices_of
from workflow_engine.providers.registry import provider_features, validate_providers
from workflow_engine.workspace import is_allowed
lazy from workflow_engine.machine.sandbox.adapters import find_adapter


def capabilities_of(settings: Settings) -> Capabilities:
    validate_providers(settings)
    capabilities = Capabilities.of(settings, provider_features(settings))
    if settings.sandbox_probe and "shell" in capabilities.allow:
        try:
            capabilities.sandbox = find_sandbox(settings)
        except InvalidSettingsError as error:
            capabilities.sandbox_fault = error.message
    return capabilities


def find_sandbox(settings: Settings) -> str:
    """Returns the name of this machine's sandbox, or raises. It blocks, and may install one."""
    return find_adapter(settings.sandbox).name


def sandbox_warning(config: RunConfig, sandbox: str | None) -> str | None:
    """Returns what that sandbox cannot protect in this run, if there is anything."""
    workspace = config.workspace
    is_exposed = isinstance(workspace, FolderWorkspace) and needs_sandbox(config.rights)
    if not (workspace and is_exposed and sandbox == "landlock"):
        return None
    return (
        f"Landlock cannot protect anything inside {workspace.address}: commands can read its "
        "credential files, and change its .git (hooks and config), wfe.toml, .wfe, .claude and "
        "any of the engine's own files there, which are later obeyed outside the sandbox. "
        "Use bubblewrap or a git workspace"
    )


def refusal(config: RunConfig, worker: Capabilities, role: Role) -> WorkflowError | None:
    if config.repositories:  # Its worker opens only those that a schedule resolves afresh.
        opened = (config.for_repository(each) for each in config.repositories if each.source)
        refusals = (_workspace_refusal(each, worker) for each in opened if role == "runs")
        return next(filter(None, refusals), None)
    if role == "agents":
        return _provider_refusal(config, worker) or _grant_refusal(config, worker)
    is_published = isinstance(config.workspace, GitWorkspace) and config.workspace.writable
    return _workspace_refusal(config, worker) if is_published else None


def model_refusal(
    config: RunConfig, worker: Capabilities, asked: str | None
) -> WorkflowError | None:
    """Returns why the worker cannot serve a call that names the model `asked`, if it cannot."""
    if not worker.features_for(config).uses_aliases:
        return None
    name = worker.model_for(config, asked)
    if name is None:
        return cannot_start(
            "no model is configured; pass --model, set WFE_MODEL, or set `model` in wfe.toml. "
            "`local` needs no key"
        )
    aliases = Settings(models=worker.models)
    if fault := model_fault(aliases, name):
        return cannot_start(f"{fault}, or send every call to one model with --force-model")
    if config.batch and not has_batches(model_id := resolve_model(aliases, name).id):
        return invalid_argument(batch_fault(model_id))
    if config.max_cost and prices_of(resolve_model(aliases, name)) is None:
        return invalid_argument(
            f"--max-cost cannot hold, since no price is known for {name!r}; give it an alias with "
            "prices = {input = …, output = …}, in dollars a million tokens"
        )
    return None


def _provider_refusal(config: RunConfig, worker: Capabilities) -> WorkflowError | None:
    name = worker.provider_for(config)
    if name not in worker.providers:
        return cannot_start(f"unknown provider {name!r}; use one of {', '.join(worker.providers)}")
    if config.max_cost and not worker.providers[name].reports_cost:
        return invalid_argument(
            f"--max-cost cannot hold, since {name} reports no cost; use --budget"
        )
    if config.batch and not (config.dry_run or worker.providers[name].sends_batches):
        return invalid_argument(
            f"--batch cannot be used with {name}, which sends no batches; leave it out, or use "
            "--provider model"
        )
    return model_refusal(config, worker, None) if config.may_call_agent else None


def _grant_refusal(config: RunConfig, worker: Capabilities) -> WorkflowError | None:
    if missing := [right for right in config.rights if right not in worker.allow]:
        return cannot_start(
            f"no worker grants --allow {','.join(missing)}; add it to `allow` in their settings"
        )
    if worker.sandbox_fault and needs_sandbox(config.rights) and config.runs_commands:
        return WorkflowError(ErrorCode.SETTINGS_INVALID, f"on the workers, {worker.sandbox_fault}")
    return _workspace_refusal(config, worker)


def _workspace_refusal(config: RunConfig, worker: Capabilities) -> WorkflowError | None:
    if config.workspace is None or is_allowed(config.workspace, worker.workspaces):
        return None
    return cannot_start(
        f"no worker may open {config.workspace.address}; add it to `workspaces` in the workers' "
        "settings, or pass --workspace none"
    )
