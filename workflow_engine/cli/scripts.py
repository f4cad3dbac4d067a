"""Scripts on disk: `wfe check` and `wfe workflows`."""

from contextlib import nullcontext
from dataclasses import asdict

from workflow_engine.api import Engine
from workflow_engine.cli import exits
from workflow_engine.cli.terminal import one_line, print_json, say, show
from workflow_engine.client.catalog import Catalog
from workflow_engine.machine.config import load_settings


async def check(name: str, provider: str | None, force_model: str | None, as_json: bool) -> int:
    engine = Engine()
    script, path = Catalog(engine.settings.limits).find(name)
    # Only a fleet has anything to ask Redis: which models its workers know.
    async with engine if engine.settings.redis_url else nullcontext():
        problems = await engine.check(
            script, file=path, subagent_provider=provider, force_model=force_model, allow=["shell"]
        )
    if as_json:
        print_json({"problems": list(map(asdict, problems))})
    else:
        show("\n".join(map(str, problems)) or f"{path}: ok")
    return exits.REFUSED if problems else exits.COMPLETED


def list_workflows(as_json: bool) -> None:
    catalog = Catalog(load_settings().limits)
    metas = {path: catalog.meta_of(path) for path in catalog.workflows.values()}
    for path in (path for path, meta in metas.items() if meta is None):
        say(f"{path} has no valid header; `wfe check` says why")
    listed = [
        meta.to_json() | {"file": str(path)}
        for path, meta in metas.items()
        if meta and catalog.workflows[meta.name] == path
    ]
    if as_json:
        print_json(listed)
        return
    for workflow in listed:
        show(f"{one_line(workflow['name'])}  ({workflow['file']})")
        show(f"    {one_line(workflow['description'], 400)}")
        if when := workflow.get("whenToUse"):
            show(f"    When: {one_line(when, 400)}")
