"""Turns a script and options into what is stored with a run, or refuses them."""

import secrets

from workflow_engine.client.options import Options
from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
from workflow_engine.core.limits import Limits
from workflow_engine.core.meta import validate_meta
from workflow_engine.core.runs import Program, Terms
from workflow_engine.core.settings import Settings
from workflow_engine.core.values import encode_value, well_formed
from workflow_engine.script.check import check_syntax
from workflow_engine.script.header import read_header


def plan_terms(settings: Settings, options: Options, earlier: Terms | None) -> Terms:
    """A resumed run keeps the earlier one's terms, but for those that are given anew."""
    limits = settings.limits
    provider = settings.provider if "provider" in settings.model_fields_set else None
    model, parent = settings.model, None
    if earlier:
        limits = earlier.limits.model_copy(update=limits.model_dump(exclude_unset=True))
        provider, model = earlier.provider or provider, earlier.model or model
        parent = earlier.parent
    return Terms(
        provider=options.subagent_provider or provider,
        model=options.model or model,
        parent=options.parent or parent,
        limits=_lowered(limits, settings.limits, options),
    )


def plan_program(
    script: str | None, options: Options, limits: Limits, earlier: Program | None
) -> Program:
    if script is None and earlier:
        script = earlier.script
    script = _checked_script(script, limits)
    meta = options.meta if options.meta is not None else read_header(script)
    if meta is None and earlier is None:
        message = "invalid meta: none was given; pass {name, description} beside the script"
        raise WorkflowError(ErrorCode.META_INVALID, message)
    args = encode_value(options.args, "args", limits) if options.has_args else None
    return Program(
        meta=earlier.meta if earlier and meta is None else validate_meta(meta),
        script=script,
        args=earlier.args if earlier and args is None else args,
        seed=earlier.seed if earlier else secrets.randbits(53),
        clock=earlier.clock if earlier else None,
    )


def _checked_script(script: object, limits: Limits) -> str:
    if not isinstance(script, str):
        raise invalid_argument(f"the script must be its text, not a {type(script).__name__}")
    script = well_formed(script[: limits.max_script_bytes + 1])
    if len(script.encode()) > limits.max_script_bytes:
        raise WorkflowError(
            ErrorCode.RESOURCE_LIMIT,
            f"the script is over the limit of {limits.max_script_bytes:,} bytes; "
            "move its data to args, or raise limits.max_script_bytes",
        )
    check_syntax(script)
    return script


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
