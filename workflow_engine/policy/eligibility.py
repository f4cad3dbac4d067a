"""Whether a worker can serve a run. The client asks before a start, and a worker before a claim."""

from workflow_engine.core.errors import (
    ErrorCode,
    InvalidSettingsError,
    WorkflowError,
    cannot_start,
    invalid_argument,
)
from workflow_engine.core.offers import Abilities
from workflow_engine.core.queues import Role
from workflow_engine.core.rights import needs_sandbox
from workflow_engine.core.runs import Terms
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import FolderWorkspace, GitWorkspace
from workflow_engine.providers.model_names import model_fault, resolve_model
from workflow_engine.providers.prices import prices_of
from workflow_engine.providers.registry import provider_names, validate_providers
from workflow_engine.workspace import granted

_KINDS_THAT_REPORT_COST = ("model", "claude-code", "echo")


def abilities_of(settings: Settings) -> Abilities:
    validate_providers(settings)
    abilities = Abilities.of(settings, provider_names(settings))
    if settings.sandbox_probe and "shell" in abilities.allow:
        try:
            abilities.sandbox = find_sandbox(settings)
        except InvalidSettingsError as error:
            abilities.sandbox_fault = error.message
    return abilities


def find_sandbox(settings: Settings) -> str:
    """Returns the name of this machine's sandbox, or raises. It blocks, and may install one."""
    from workflow_engine.machine.sandbox.adapters import find_adapter  # Most runs need none.

    return find_adapter(settings.sandbox).name


def sandbox_warning(terms: Terms, sandbox: str | None) -> str | None:
    """Returns what that sandbox cannot protect in this run, if there is anything."""
    workspace = terms.workspace
    is_exposed = isinstance(workspace, FolderWorkspace) and needs_sandbox(terms.rights)
    if not (workspace and is_exposed and sandbox == "landlock"):
        return None
    return (
        f"Landlock cannot protect anything inside {workspace.address}: commands can read its "
        "credential files, and change its .git (hooks and config), wfe.toml, .wfe, .claude and "
        "any of the engine's own files there, which are later obeyed outside the sandbox. "
        "Use bubblewrap or a git workspace"
    )


def refusal(terms: Terms, worker: Abilities, role: Role) -> WorkflowError | None:
    if role == "agents":
        return _provider_refusal(terms, worker) or _grant_refusal(terms, worker)
    is_published = isinstance(terms.workspace, GitWorkspace) and terms.workspace.writable
    return _workspace_refusal(terms, worker) if is_published else None


def model_refusal(terms: Terms, worker: Abilities, asked: str | None) -> WorkflowError | None:
    """For a call that names the model `asked`. Other providers have model names of their own."""
    if worker.kind_for(terms) != "model":
        return None
    name = worker.model_for(terms, asked)
    if name is None:
        return cannot_start(
            "no model is configured; pass --model, set WFE_MODEL, or set `model` in wfe.toml. "
            "`local` needs no key"
        )
    aliases = Settings(models=worker.models)
    if fault := model_fault(aliases, name):
        return cannot_start(f"{fault}, or send every call to one model with --force-model")
    if terms.max_cost and prices_of(resolve_model(aliases, name)) is None:
        return invalid_argument(
            f"--max-cost cannot hold, since no price is known for {name!r}; give it an alias with "
            "prices = {input = …, output = …}, in dollars a million tokens"
        )
    return None


def _provider_refusal(terms: Terms, worker: Abilities) -> WorkflowError | None:
    name, kind = terms.provider or worker.provider, worker.kind_for(terms)
    if kind is None:
        return cannot_start(f"unknown provider {name!r}; use one of {', '.join(worker.providers)}")
    if terms.max_cost and kind not in _KINDS_THAT_REPORT_COST:
        return invalid_argument(
            f"--max-cost cannot hold, since {name} reports no cost; use --budget"
        )
    return model_refusal(terms, worker, None) if terms.may_call_agent else None


def _grant_refusal(terms: Terms, worker: Abilities) -> WorkflowError | None:
    if missing := [right for right in terms.rights if right not in worker.allow]:
        return cannot_start(
            f"no worker grants --allow {','.join(missing)}; add it to `allow` in their settings"
        )
    if worker.sandbox_fault and needs_sandbox(terms.rights) and not terms.dry_run:
        return WorkflowError(ErrorCode.SETTINGS_INVALID, f"on the workers, {worker.sandbox_fault}")
    return _workspace_refusal(terms, worker)


def _workspace_refusal(terms: Terms, worker: Abilities) -> WorkflowError | None:
    if terms.workspace is None or granted(terms.workspace, worker.workspaces):
        return None
    return cannot_start(
        f"no worker may open {terms.workspace.address}; add it to `workspaces` in the workers' "
        "settings, or pass --workspace none"
    )
