"""Turns a script and options into what is stored with a run, or refuses them."""

import re
import secrets
from dataclasses import dataclass

from workflow_engine.client.catalog import Catalog, name_of
from workflow_engine.client.host import Workers
from workflow_engine.client.inspection import Inspection, Problem, Reach, check_script
from workflow_engine.client.options import Options
from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
from workflow_engine.core.limits import Limits
from workflow_engine.core.meta import validate_meta
from workflow_engine.core.rights import with_implied
from workflow_engine.core.runs import Program, Script, Terms
from workflow_engine.core.settings import Settings
from workflow_engine.core.values import encode_value, well_formed


@dataclass(frozen=True)
class Plan:
    program: Program
    terms: Terms


def plan_terms(settings: Settings, options: Options, earlier: Terms | None) -> Terms:
    """A resumed run keeps the earlier one's terms, but for those that are given anew."""
    terms = earlier or Terms(limits=settings.limits)
    limits = terms.limits.model_copy(update=settings.limits.model_dump(exclude_unset=True))
    provider = settings.provider if "provider" in settings.model_fields_set else None
    return Terms(
        provider="echo"
        if options.dry_run
        else options.subagent_provider or terms.provider or provider,
        model=options.model or terms.model or settings.model,
        force_model=options.force_model or terms.force_model or settings.force_model,
        parent=options.parent or terms.parent,
        pool=options.pool or terms.pool,
        limits=_lowered(limits, settings.limits, options),
        budget=options.budget or terms.budget,
        max_cost=options.max_cost or terms.max_cost,
        dry_run=options.dry_run,
        rights=terms.rights if options.allow is None else with_implied(options.allow),
    )


def plan_program(
    script: object, options: Options, limits: Limits, earlier: Program | None
) -> Program:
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
    return Program(
        meta=validate_meta(meta),
        script=source,
        args=earlier.args if earlier and args is None else args,
        seed=earlier.seed if earlier else secrets.randbits(53),
        clock=earlier.clock if earlier else None,
    )


def inspect(plan: Plan, options: Options, workers: Workers, earlier: Plan | None) -> list[Problem]:
    """Also gives the plan the workflows and agent types that its script can reach."""
    terms = plan.terms
    inspection = Inspection(
        Catalog(terms.limits, options.file),
        terms.limits,
        Reach(earlier.program.workflows, earlier.terms.agent_types) if earlier else Reach(),
        model_refusal=lambda name: workers.model_refusal(terms, name),
        may_shell=terms.may_shell,
    )
    inspection.inspect(plan.program.script)
    plan.program.workflows = inspection.reach.workflows
    terms.agent_types = inspection.reach.agent_types
    scripts = [plan.program.script, *plan.program.workflows.values()]
    terms.may_call_agent = any(re.search(r"\bagent\b", script.text) for script in scripts)
    return sorted(inspection.problems, key=lambda problem: (problem.file, problem.line))


def _source(script: object, options: Options, limits: Limits) -> Script:
    if not isinstance(script, str):
        raise invalid_argument(f"the script must be its text, not a {type(script).__name__}")
    file = name_of(options.file) if options.file else "workflow"
    return Script(text=well_formed(script[: limits.max_script_bytes + 1]), file=file)


def _lowered(limits: Limits, configured: Limits, options: Options) -> Limits:
    caps = {}
    for name in ("max_total_agents", "max_concurrent_agents"):
        if asked := getattr(options, name):
            if 0 < (most := getattr(configured, name)) < asked:
                raise invalid_argument(
                    f"{name} is {asked}, above the configured {most}; raise limits.{name} first"
                )
            caps[name] = asked
    return limits.model_copy(update=caps)
