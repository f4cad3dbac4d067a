"""Decides whether a request may resume a run, and with which options."""

from workflow_engine.client.pausing import unpause
from workflow_engine.client.run_defaults import NotGrantedError, resume_options
from workflow_engine.core.errors import ErrorCode
from workflow_engine.core.limits import Limits
from workflow_engine.core.options import StartOptions
from workflow_engine.web.bodies import ResumeBody
from workflow_engine.web.site import Site


async def go_on_if_paused(site: Site, run_id: str, body: ResumeBody) -> str | None:
    """Lets a paused run go on with its own rights and caps, and returns its id."""
    runs = site.engine.store.runs
    record = await runs.newest_successor(await runs.resolve(run_id))
    if record.status != "paused":
        return None
    settings = site.engine.settings.model_copy(update={"limits": Limits()})
    options = body.options(site.defaults) | _budgets(site, body)
    await unpause(runs, settings, record.run_id, body.script, options)
    return record.run_id


async def options_to_resume(site: Site, run_id: str, body: ResumeBody) -> StartOptions:
    """Returns the options, or refuses. Only the script that had a run's rights can keep them."""
    if site.serves_owner and body.is_same_work:
        options = site.defaults
    else:
        has_script = body.script is not None
        options = await resume_options(site.engine, run_id, site.defaults, has_script=has_script)
    return options | body.options(site.defaults) | _budgets(site, body)


def _budgets(site: Site, body: ResumeBody) -> StartOptions:
    asked = [
        ("--budget", body.budget, site.defaults.get("budget")),
        ("--max-cost", body.max_cost, site.defaults.get("max_cost")),
    ]
    for flag, amount, cap in asked:
        if amount and cap and amount > cap:
            raise NotGrantedError(
                ErrorCode.INVALID_ARGUMENT,
                f"this server grants {flag} {cap} at most; ask for less, or use `wfe resume`",
            )
    budgets = StartOptions()
    if body.budget:
        budgets["budget"] = body.budget
    if body.max_cost:
        budgets["max_cost"] = body.max_cost
    return budgets
