"""Turns a script and its options into the spec that is stored with a run, or refuses them."""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workflow_engine.client.catalog import Catalog, name_of
from workflow_engine.client.checks import Dependencies, Findings, ScriptChecker, check_script
from workflow_engine.client.host import Candidates, WorkerSource
from workflow_engine.core.calls import can_edit, needs_sandbox, with_implied
from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
from workflow_engine.core.limits import Limits
from workflow_engine.core.options import Permission, StartOptions
from workflow_engine.core.runs import (
    SCRIPT_RULES,
    RunConfig,
    RunSpec,
    Script,
    ScriptBundle,
    read_meta,
    validate_meta,
)
from workflow_engine.core.settings import Settings
from workflow_engine.core.values import encode_value, well_formed
from workflow_engine.core.webhooks import check_webhook
from workflow_engine.core.workspaces import FolderWorkspace, GitWorkspace, Workspace
from workflow_engine.machine.config import FILE_NAME
from workflow_engine.machine.folders import data_folder
from workflow_engine.machine.git import Git
from workflow_engine.policy.eligibility import find_sandbox
from workflow_engine.policy.pull_requests import check_pull_request
from workflow_engine.script.source import is_saved
from workflow_engine.store.records import FolderState, RunRecord
from workflow_engine.workspace import fingerprint, resolve_workspace
from workflow_engine.workspace.remote import PushLimit

logger = logging.getLogger(__name__)

_MAX_ARGS_SEARCHED = 100_000


async def build_spec(
    script: str | None,
    options: StartOptions,
    settings: Settings,
    host: WorkerSource,
    earlier: RunSpec | None = None,
    *,
    force: bool = False,
    is_parent: bool = False,
    push_limit: PushLimit | None = None,
) -> RunSpec:
    """Makes every check of a start. A resume keeps whatever of `earlier` is not given anew.

    A parent has no workspace of its own, and each of its repositories needs `with_workspace`.
    """
    config = resolve_config(settings, options, earlier.config if earlier else None)
    bundle = _bundle(script, options, config.limits, earlier.bundle if earlier else None)
    workers = await host.workers(config.pool)
    checker = _check_dependencies(RunSpec(bundle, config), options, settings, workers, earlier)
    if (problems := checker.sorted_problems()) and is_saved(bundle.script.text):
        raise WorkflowError(problems[0].code, "\n".join(map(str, problems)))
    workflows = checker.dependencies.workflows
    scripts = [bundle.script, *workflows.values()]
    found = {
        "first_started": (earlier and earlier.config.first_started) or time.time(),
        "agent_types": checker.dependencies.agent_types,
        "may_call_agent": any(re.search(r"\bagent\b", each.text) for each in scripts),
    }
    config = config.model_copy(update=found)
    if is_parent:
        rights = _rights(
            config, _tries_commands(options, earlier.config if earlier else None), earlier
        )
        config = config.model_copy(update={"rights": rights})
        if error := workers.refusal(config):
            raise error
    else:
        config = await with_workspace(config, options, settings, workers, earlier, push_limit)
    for problem in problems:  # A bare body may mean to catch these.
        logger.warning("warning: %s", problem)
    for notice in checker.notices():
        logger.warning("%s", notice)
    bundle = bundle.model_copy(update={"workflows": workflows, "may_repeat_edits": force})
    return RunSpec(bundle, config)


async def with_workspace(
    config: RunConfig,
    options: StartOptions,
    settings: Settings,
    workers: Candidates,
    earlier: RunSpec | None,
    push_limit: PushLimit | None,
) -> RunConfig:
    """Returns the config with its workspace, or refuses a run that could not work there."""
    before = earlier.config if earlier else None
    workspace = await _workspace(config, settings, options, before, push_limit)
    found = {
        "workspace": workspace,
        "start_ref": await _start_ref(workspace, options, earlier),
        "inputs": _inputs(workspace, settings, options, earlier),
        "rights": _rights(config, workspace is not None, earlier),
    }
    config = config.model_copy(update=found)
    if error := workers.refusal(config):
        raise error
    if config.pr and not config.dry_run:
        await check_pull_request(config, settings)
    return config


async def find_problems(
    script: str, options: StartOptions, settings: Settings, host: WorkerSource
) -> Findings:
    config = resolve_config(settings, options, None)
    spec = RunSpec(_bundle(script, options, config.limits, None), config)
    workers = await host.workers(config.pool)
    checker = _check_dependencies(spec, options, settings, workers, None)
    return Findings(checker.sorted_problems(), checker.notices())


def resolve_config(
    settings: Settings, options: StartOptions, earlier: RunConfig | None
) -> RunConfig:
    """Takes each value from the options, or else the earlier run, or else the settings."""
    kept = earlier or RunConfig(limits=settings.limits)
    provider = settings.provider if "provider" in settings.model_fields_set else None
    provider = options.get("subagent_provider") or kept.provider or provider
    is_dry_run, allowed = options.get("dry_run", False), options.get("allow")
    webhook = options.get("webhook") or kept.webhook
    return RunConfig(
        provider="echo" if is_dry_run else provider,
        model=options.get("model") or kept.model or settings.model,
        force_model=options.get("force_model") or kept.force_model or settings.force_model,
        parent=options.get("parent") or kept.parent,
        pool=options.get("pool") or kept.pool,
        limits=_limits(kept.limits, settings.limits, options),
        budget=options.get("budget") or kept.budget,
        max_cost=options.get("max_cost") or kept.max_cost,
        pause_after=None if is_dry_run else options.get("pause_after"),
        webhook=check_webhook(webhook) if webhook and not is_dry_run else None,
        webhook_on=options.get("webhook_on") or kept.webhook_on,
        dry_run=is_dry_run,
        cache=options.get("cache") or kept.cache,
        batch=kept.batch if (batch := options.get("batch")) is None else batch,
        pr=options.get("pr") or kept.pr,
        rights=kept.rights if allowed is None else with_implied(allowed),
    )


def _check_dependencies(
    spec: RunSpec,
    options: StartOptions,
    settings: Settings,
    workers: Candidates,
    earlier: RunSpec | None,
) -> ScriptChecker:
    stored = earlier and Dependencies(earlier.bundle.workflows, earlier.config.agent_types)
    config = spec.config
    if config.dry_run:  # It warns of what the real run's provider would lack.
        kept = earlier.config if earlier else None
        real = resolve_config(settings, options | {"dry_run": False}, kept)
        config = real.model_copy(update={"dry_run": True})
    catalog = Catalog(config.limits, options.get("file"))
    checker = ScriptChecker(catalog, config, workers, stored or Dependencies())
    checker.inspect(spec.bundle.script)
    checker.check_columns(spec.bundle.script, options.get("args"))
    if "model" in spec.bundle.script.text:
        checker.note_models_in((spec.bundle.args or "")[:_MAX_ARGS_SEARCHED])
    return checker


def _bundle(
    script: object, options: StartOptions, limits: Limits, earlier: ScriptBundle | None
) -> ScriptBundle:
    file = options.get("file")
    source = earlier.script if earlier and script is None else _source(script, file, limits)
    header = check_script(source, limits)
    if header is not None:
        header = read_meta(header)[0]
    metas = (options.get("meta"), header, earlier and earlier.meta)
    meta = next((meta for meta in metas if meta is not None), None)
    if meta is None and file:
        meta = {"name": well_formed(file.stem), "description": f"The script {source.file}"}
    if meta is None:
        message = "invalid meta: none was given; pass {name, description} beside the script"
        raise WorkflowError(ErrorCode.META_INVALID, message)
    args = encode_value(options["args"], "args", limits) if "args" in options else None
    return ScriptBundle(
        meta=validate_meta(meta),
        script=source,
        args=earlier.args if earlier and args is None else args,
        seed=earlier.seed if earlier else secrets.randbits(53),
        clock=earlier.clock if earlier else None,
        rules=SCRIPT_RULES,
    )


def _source(script: object, file: Path | None, limits: Limits) -> Script:
    if not isinstance(script, str):
        raise invalid_argument(f"the script must be its text, not a {type(script).__name__}")
    name = name_of(file) if file else "workflow"
    return Script(text=well_formed(script[: limits.max_script_bytes + 1]), file=name)


def _limits(kept: Limits, configured: Limits, options: Mapping[str, Any]) -> Limits:
    chosen = configured.model_dump(exclude_unset=True)
    for name in ("max_total_agents", "max_concurrent_agents"):
        if asked := options.get(name):
            if 0 < (limit := getattr(configured, name)) < asked:
                raise invalid_argument(
                    f"{name} is {asked}, above the configured {limit}; raise limits.{name} first"
                )
            chosen[name] = asked
    calls = chosen.get("max_total_agents", kept.max_total_agents)
    return kept.sized_for(calls).model_copy(update=chosen)


async def _workspace(
    config: RunConfig,
    settings: Settings,
    options: StartOptions,
    earlier: RunConfig | None,
    push_limit: PushLimit | None,
) -> Workspace | None:
    """Returns the run's workspace. A resumed run keeps the same one, at the same commit."""
    if config.dry_run and not _tries_commands(options, earlier):
        return None
    if needs_sandbox(config.rights) and not settings.redis_url:  # A fleet's workers say for theirs.
        await asyncio.to_thread(find_sandbox, settings)
    asked = str(given) if (given := options.get("workspace")) else None
    branch, before = options.get("branch"), earlier.workspace if earlier else None
    if earlier and asked is None:
        asked = before.address if before else "none"
        if isinstance(before, GitWorkspace):
            asked, branch = f"{asked}#{before.base}", branch or before.branch
    is_fleet, writes = bool(settings.redis_url), can_edit(config.rights)
    if config.dry_run:
        branch, writes = None, False
    workspace = await resolve_workspace(
        asked, cwd=Path.cwd(), fleet=is_fleet, branch=branch, writes=writes, limit=push_limit
    )
    if earlier and _identity(workspace) != _identity(before):
        raise invalid_argument(
            "a resumed run keeps its workspace, since the old results came from there; "
            "leave --workspace out, or start afresh with `wfe run`"
        )
    if "write" in config.rights and workspace is None and not config.dry_run:
        raise invalid_argument("--allow write needs files to write to; pass --workspace")
    if not (workspace and before):
        return workspace
    kept = {name: value for name, value in before if name in ("base", "conflict", "local_path")}
    return workspace.model_copy(update=kept)


def _tries_commands(options: StartOptions, earlier: RunConfig | None) -> bool:
    return not earlier and "shell" in (options.get("allow") or ())


def _rights(config: RunConfig, has_workspace: bool, earlier: RunSpec | None) -> list[Permission]:
    """A dry run has the sandbox at most. A resume's has its rights only to match calls by."""
    if config.dry_run and not earlier:
        return ["shell"] if has_workspace else []
    return config.rights


async def _start_ref(
    workspace: Workspace | None, options: StartOptions, earlier: RunSpec | None
) -> str | None:
    if not isinstance(workspace, GitWorkspace):
        return None
    if asked := options.get("workspace"):
        return str(asked).partition("#")[2] or None
    if earlier:
        return earlier.config.start_ref
    return await Git.as_user(Path.cwd()).ask("branch", "--show-current") or None


def _identity(workspace: Workspace | None) -> object:
    return workspace and (workspace.kind, workspace.address)


def _inputs(
    workspace: Workspace | None, settings: Settings, options: StartOptions, earlier: RunSpec | None
) -> list[str]:
    if not isinstance(workspace, FolderWorkspace):
        return []
    files = [
        data_folder(settings),
        Path(FILE_NAME),
        options.get("file"),
        *options.get("inputs", ()),
    ]
    paths = {well_formed(str(file.resolve())) for file in files if file}
    return sorted(paths.union(earlier.config.inputs if earlier else ()))


async def look_at_folder(config: RunConfig, inputs: list[str] | None = None) -> FolderState | None:
    if not isinstance(config.workspace, FolderWorkspace):
        return None
    ignored = [Path(path) for path in inputs or config.inputs]
    return FolderState(fingerprint=await fingerprint(config.workspace, ignored))


async def check_unchanged(config: RunConfig, earlier: RunConfig, record: RunRecord) -> None:
    """Refuses a resume if the folder has changed.

    It looks twice, because an input that is new to this run may or may not have been in the folder
    before.
    """
    for inputs in (earlier.inputs, config.inputs):
        now = await look_at_folder(config, inputs)
        if not (now and record.folder) or now.fingerprint == record.folder.fingerprint:
            return
    raise invalid_argument(
        f"the folder has changed since the last call that run {record.run_id} finished, so old "
        "results may be stale, or an edit half made. Look at it (`git status`), and then add "
        "--force to reuse them all the same, or start afresh with `wfe run`"
    )
