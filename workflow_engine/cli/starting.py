"""The commands that start a run, or look at scripts."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from workflow_engine.cli import exits
from workflow_engine.cli.shared import (
    Flags,
    asynchronous,
    file_type,
    find_script,
    flags_of,
    json_option,
    new_engine,
    options_from,
    run_id_argument,
)
from workflow_engine.cli.terminal import one_line, print_json, say, show
from workflow_engine.core.options import RunDefaults, StartOptions
lazy from workflow_engine.api import Engine, Run
lazy from workflow_engine.cli.following import follow_own_run
lazy from workflow_engine.client.catalog import Catalog
lazy from workflow_engine.client.checks import NEEDS_SHELL
lazy from workflow_engine.embedded.worker_process import start_early
lazy from workflow_engine.machine.config import load_settings

_CHECKED = {"subagent_provider", "model", "force_model", "allow", "batch"}


class _StartCommand(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        start_early()  # so that the worker and this process load at the same time
        return super().invoke(ctx)


@click.command(cls=_StartCommand)
@click.argument("name", metavar="SCRIPT|NAME")
@flags_of(StartOptions)
@json_option
@asynchronous
async def run(name: str, as_json: bool, **flags: Any) -> int:
    """Run a script, or a saved workflow by name. Ctrl-C cancels it.

    Exit codes: 0 completed; 3 completed, but agents failed or items were dropped; 1 error;
    2 refused before a run existed; 130 cancelled.
    """
    engine = new_engine(flags)
    script, path = find_script(engine, name)
    options = options_from(flags, engine.settings.limits, path)
    async with engine:
        return await _follow(engine, await engine.start(script, **options), flags, as_json)


@click.command(cls=_StartCommand)
@run_id_argument
@click.option("--script", "path", type=file_type, help="An edited script.")
@click.option("--force", is_flag=True, help="Go on in a folder that has changed.")
@flags_of(StartOptions)
@json_option
@asynchronous
async def resume(run_id: str, path: Path | None, force: bool, as_json: bool, **flags: Any) -> int:
    """Start a new run that reuses the results of an earlier one."""
    engine = new_engine(flags)
    script = Catalog(engine.settings.limits).read(path).text if path else None
    options = options_from(flags, engine.settings.limits, path)
    async with engine:
        resumed = await engine.resume(run_id, script, force=force, **options)
        return await _follow(engine, resumed, flags, as_json)


@click.command()
@click.argument("name", metavar="SCRIPT|NAME")
@flags_of(RunDefaults, without=RunDefaults.__annotations__.keys() - _CHECKED)
@json_option
@asynchronous
async def check(name: str, as_json: bool, **flags: Any) -> int:
    """Find a script's faults, and what it asks for and would not get, spending nothing."""
    engine = new_engine()
    script, path = find_script(engine, name)
    # Only a fleet has anything to ask Redis: which models its workers know.
    async with engine if engine.settings.redis_url else nullcontext():
        options = options_from(flags, engine.settings.limits, path)
        found = await engine.check(script, **options)
    # A right that is missing is no fault of the script, unless these are the rights it will have.
    lacks = [each for each in found if each.message.endswith(NEEDS_SHELL) and not flags["allow"]]
    problems = [each for each in found if each not in lacks]
    notices = [*(f"warning: {each}" for each in lacks), *found.notices]
    if as_json:
        print_json({"problems": list(map(vars, problems)), "notices": notices})
    else:
        for notice in notices:
            say(notice)
        show("\n".join(map(str, problems)) or f"{path}: ok")
    return exits.REFUSED if problems else exits.COMPLETED


@click.command()
@json_option
def workflows(as_json: bool) -> None:
    """List the saved workflows."""
    catalog = Catalog(load_settings().limits)
    metas = {path: catalog.meta_of(path) for path in catalog.workflows.values()}
    for path in (path for path, meta in metas.items() if meta is None):
        say(f"{path} has no valid header; `wfe check` says why")
    listed = [
        meta.to_json() | {"name": name, "file": str(path)}
        for name, path in catalog.workflows.items()
        if (meta := metas[path]) and meta.name in (name, name.partition(":")[2])
    ]
    if as_json:
        print_json(listed)
        return
    for workflow in listed:
        show(f"{one_line(workflow['name'])}  ({workflow['file']})")
        show(f"    {one_line(workflow['description'], 400)}")
        if when := workflow.get("whenToUse"):
            show(f"    When: {one_line(when, 400)}")


async def _follow(engine: Engine, run: Run, flags: Flags, as_json: bool) -> int:
    if flags["detach"]:
        print_json({"runId": run.id}) if as_json else show(run.id)
        return exits.COMPLETED
    return await follow_own_run(engine, run, as_json, is_dry_run=flags["dry_run"])


COMMANDS = [run, resume, check, workflows]
