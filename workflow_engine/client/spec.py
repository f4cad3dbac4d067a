"""Turns a script and its options into the spec that is stored with a run, or refuses them."""

import asyncio
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from workflow_engine.client.catalog import Catalog, name_of
from workflow_engine.client.checks import Dependencies, Problem, ScriptChecker, check_script
from workflow_engine.client.host import Candidates
from workflow_engine.client.options import Options
from workflow_engine.core.calls import can_edit, needs_sandbox, with_implied
from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
from workflow_engine.core.limits import Limits
from workflow_engine.core.runs import RunConfig, Script, ScriptBundle, validate_meta
from workflow_engine.core.settings import Settings
from workflow_engine.core.values import encode_value, well_formed
from workflow_engine.core.workspaces import FolderWorkspace, GitWorkspace, Workspace
from workflow_engine.machine.config import FILE_NAME
from workflow_engine.machine.folders import data_folder
from workflow_engine.policy.eligibility import find_sandbox
from workflow_engine.store.records import FolderState, RunRecord
from workflow_engine.workspace import fingerprint, resolve_workspace


@dataclass(frozen=True)
class RunSpec:
    bundle: ScriptBundle
    config: RunConfig


def _config(settings: Settings, options: Options, earlier: RunConfig | None) -> RunConfig:
    """A resumed run keeps the earlier one's terms, but for those that are given anew."""
    config = earlier or RunConfig(limits=settings.limits)
    limits = config.limits.model_copy(update=settings.limits.model_dump(exclude_unset=True))
    provider = settings.provider if "provider" in settings.model_fields_set else None
    return RunConfig(
        provider="echo"
        if options.dry_run
        else options.subagent_provider or config.provider or provider,
        model=options.model or config.model or settings.model,
        force_model=options.force_model or config.force_model or settings.force_model,
        parent=options.parent or config.parent,
        pool=options.pool or config.pool,
        limits=_lowered(limits, settings.limits, options),
        budget=options.budget or config.budget,
        max_cost=options.max_cost or config.max_cost,
        dry_run=options.dry_run,
        rights=config.rights if options.allow is None else with_implied(options.allow),
    )


def plan_program(
    script: object, options: Options, limits: Limits, earlier: ScriptBundle | None
) -> ScriptBundle:
    source = earlier.script if earlier and script is None else _source(script, options, limits)
    header = check_script(source, limits)
    meta = next(
        (meta for meta in (options.meta, header, earlier and earlier.meta) if meta is not None),
        None,
    )
    if meta is None and options.file:
        meta = {"name": well_formed(options.file.stem), "description": f"The script {source.file}"}
    if meta is None:
        message = "invalid meta: none was given; pass {name, description} beside the script"
        raise WorkflowError(ErrorCode.META_INVALID, message)
    args = encode_value(options.args, "args", limits) if options.has_args else None
    return ScriptBundle(
        meta=validate_meta(meta),
        script=source,
        args=earlier.args if earlier and args is None else args,
        seed=earlier.seed if earlier else secrets.randbits(53),
        clock=earlier.clock if earlier else None,
    )


def inspect(
    plan: RunSpec, options: Options, workers: Candidates, earlier: RunSpec | None
) -> list[Problem]:
    """Also gives the plan the workflows and agent types that its script can reach."""
    config = plan.config
    checker = ScriptChecker(
        Catalog(config.limits, options.file),
        config.limits,
        Dependencies(earlier.bundle.workflows, earlier.config.agent_types)
        if earlier
        else Dependencies(),
        model_refusal=lambda name: workers.model_refusal(config, name),
        may_shell=config.may_shell,
    )
    checker.inspect(plan.bundle.script)
    plan.bundle.workflows = checker.dependencies.workflows
    config.agent_types = checker.dependencies.agent_types
    scripts = [plan.bundle.script, *plan.bundle.workflows.values()]
    config.may_call_agent = any(re.search(r"\bagent\b", script.text) for script in scripts)
    return sorted(checker.problems, key=lambda problem: (problem.file, problem.line))


def _source(script: object, options: Options, limits: Limits) -> Script:
    if not isinstance(script, str):
        raise invalid_argument(f"the script must be its text, not a {type(script).__name__}")
    file = name_of(options.file) if options.file else "workflow"
    return Script(text=well_formed(script[: limits.max_script_bytes + 1]), file=file)


def _lowered(limits: Limits, configured: Limits, options: Options) -> Limits:
    caps = {}
    for name in ("max_total_agents", "max_concurrent_agents"):
        if asked := getattr(options, name):
            if 0 < (limit := getattr(configured, name)) < asked:
                raise invalid_argument(
                    f"{name} is {asked}, above the configured {limit}; raise limits.{name} first"
                )
            caps[name] = asked
    return limits.model_copy(update=caps)


async def place(
    config: RunConfig, settings: Settings, options: Options, earlier: RunConfig | None
) -> None:
    if config.dry_run:
        config.rights = config.rights if earlier else []  # a resume matches calls by their rights
        return
    if needs_sandbox(config.rights) and not settings.redis_url:  # A fleet's workers say for theirs.
        await asyncio.to_thread(find_sandbox, settings)
    asked = None if options.workspace is None else str(options.workspace)
    branch, before = options.branch, earlier.workspace if earlier else None
    if earlier and asked is None:
        asked = before.address if before else "none"
        if isinstance(before, GitWorkspace):
            asked, branch = f"{asked}#{before.base}", branch or before.branch
    config.workspace = await resolve_workspace(
        asked,
        cwd=Path.cwd(),
        fleet=bool(settings.redis_url),
        branch=branch,
        writes=can_edit(config.rights),
    )
    if earlier:
        _keep_base(config.workspace, before)
    if "write" in config.rights and config.workspace is None:
        raise invalid_argument("--allow write needs files to write to; pass --workspace")
    if isinstance(config.workspace, FolderWorkspace):
        inputs = [
            data_folder(settings),
            Path(FILE_NAME),
            *options.inputs,
            *filter(None, [options.file]),
        ]
        paths = {well_formed(str(path.resolve())) for path in inputs}
        config.inputs = sorted(paths.union(earlier.inputs if earlier else ()))


async def look_at_folder(config: RunConfig, inputs: list[str] | None = None) -> FolderState | None:
    if not isinstance(config.workspace, FolderWorkspace):
        return None
    ignored = [Path(path) for path in inputs or config.inputs]
    return FolderState(fingerprint=await fingerprint(config.workspace, ignored))


async def check_unchanged(config: RunConfig, earlier: RunConfig, record: RunRecord) -> None:
    """An input that is new to this run may, or may not, have been in the folder before."""
    for inputs in (earlier.inputs, config.inputs):
        now = await look_at_folder(config, inputs)
        if not (now and record.folder) or now.fingerprint == record.folder.fingerprint:
            return
    raise invalid_argument(
        f"the folder has changed since the last call that run {record.run_id} finished, so old "
        "results may be stale, or an edit half made. Look at it (`git status`), and then add "
        "--force to reuse them all the same, or start afresh with `wfe run`"
    )


def _keep_base(workspace: Workspace | None, before: Workspace | None) -> None:
    if (
        workspace
        and before
        and (workspace.kind, workspace.address) == (before.kind, before.address)
    ):
        workspace.base = before.base
    elif workspace or before:
        raise invalid_argument(
            "a resumed run keeps its workspace, since the old results came from there; "
            "leave --workspace out, or start afresh with `wfe run`"
        )
