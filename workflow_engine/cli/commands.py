"""The commands and their options. Each imports what it needs, so that `--help` is instant."""

from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])

_file = click.Path(path_type=Path, readable=False)
_run_id = click.argument("run_id", metavar="RUN")
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_RUN_OPTIONS = [
    click.option("--args", metavar="JSON", help="The script's args."),
    click.option("--args-file", type=_file, help="A JSON file that holds the args."),
    click.option("--meta", metavar="JSON", help="By default, taken from the file."),
    click.option("--provider", help="Who runs the subagents: model, echo, …"),
    click.option("--model", help="An alias, vendor:model, or local."),
    click.option("--max-concurrent-agents", type=click.IntRange(0), metavar="N"),
    click.option("--max-total-agents", type=click.IntRange(1), metavar="N"),
    click.option("--key", help="A second start with this key gives the first run."),
    click.option("--detach", is_flag=True, help="Print the run's id, and leave it going."),
    _json,
]


def _run_options(command: _Command) -> _Command:
    for option in reversed(_RUN_OPTIONS):
        command = option(command)
    return command


def _wait_for(work: Coroutine[Any, Any, int | None]) -> int | None:
    import asyncio

    return asyncio.run(work)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="workflow-engine")
def wfe() -> None:
    """Run JavaScript workflows that fan subagents out over Celery and Redis.

    With no WFE_REDIS_URL, a Redis and a worker start and stop by themselves.
    """


@wfe.command()
@click.argument("script", type=_file)
@_run_options
def run(script: Path, **flags: Any) -> int | None:
    """Run a script. Ctrl-C cancels it.

    Exit codes: 0 completed; 3 completed, but agents failed or items were dropped; 1 error;
    2 refused before a run existed; 130 cancelled.
    """
    from workflow_engine.cli import starting

    return _wait_for(starting.run(script, starting.Flags(**flags)))


@wfe.command()
@_run_id
@click.option("--script", type=_file, help="An edited script.")
@_run_options
def resume(run_id: str, script: Path | None, **flags: Any) -> int | None:
    """Start a new run that reuses the results of an earlier one."""
    from workflow_engine.cli import starting

    return _wait_for(starting.resume(run_id, script, starting.Flags(**flags)))


@wfe.command()
@_run_id
@_json
def watch(run_id: str, as_json: bool) -> int | None:
    """Follow a run to its end. Ctrl-C leaves it going."""
    from workflow_engine.cli import following

    return _wait_for(following.watch(run_id, as_json))


@wfe.command()
@_run_id
@click.option("--wait", is_flag=True, help="Wait for the run to end.")
@_json
def result(run_id: str, wait: bool, as_json: bool) -> int | None:
    """Print a run's result, and exit as `wfe run` would."""
    from workflow_engine.cli import following

    return _wait_for(following.result(run_id, wait, as_json))


@wfe.command()
@_run_id
@_json
def events(run_id: str, as_json: bool) -> int | None:
    """Print a run's events so far, one a line."""
    from workflow_engine.cli import reading

    return _wait_for(reading.events(run_id, as_json))


@wfe.command()
@_run_id
@click.argument("seq", type=int, required=False)
@_json
def show(run_id: str, seq: int | None, as_json: bool) -> int | None:
    """Show a run's calls, or one call's prompt, transcript and answer."""
    from workflow_engine.cli import reading

    if seq is None:
        return _wait_for(reading.show_run(run_id, as_json))
    return _wait_for(reading.show_call(run_id, seq, as_json))


@wfe.command("list")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="0 for all.")
@_json
def list_runs(limit: int, as_json: bool) -> int | None:
    """List runs, newest first."""
    from workflow_engine.cli import reading

    return _wait_for(reading.list_runs(limit, as_json))


@wfe.command()
@_run_id
@click.option("--reason", default="by `wfe cancel`")
@_json
def cancel(run_id: str, reason: str, as_json: bool) -> int | None:
    """Cancel a run, on every machine."""
    from workflow_engine.cli import operating

    return _wait_for(operating.cancel(run_id, reason, as_json))


@wfe.command()
@click.argument("run_ids", metavar="[RUN]...", nargs=-1)
@click.option("--older-than", metavar="AGE", help="Such as 30d, 12h or 0s, since a run ended.")
@_json
def prune(run_ids: tuple[str, ...], older_than: str | None, as_json: bool) -> int | None:
    """Delete runs that have ended."""
    from workflow_engine.cli import operating

    return _wait_for(operating.prune(run_ids, older_than, as_json))


@wfe.command()
@click.option("--role", type=click.Choice(["runs", "agents", "all"]), default="all")
@click.option(
    "--concurrency",
    type=click.IntRange(1),
    metavar="N",
    help="Calls at once (32), or with --role runs, runs at once (1000).",
)
def worker(role: Any, concurrency: int | None) -> int:
    """Serve the fleet at WFE_REDIS_URL. SIGTERM hands its work over."""
    from workflow_engine.cli import serving

    return serving.worker(role, concurrency)


@wfe.command()
def trust() -> None:
    """Allow this folder's wfe.toml, as it is now, to set anything."""
    from workflow_engine.cli import operating

    operating.trust_settings()
