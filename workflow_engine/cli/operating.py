"""The commands that look after runs and settings."""

from datetime import timedelta
from pathlib import Path

import click

from workflow_engine.cli.shared import (
    asynchronous,
    json_option,
    new_engine,
    run_id_argument,
)
from workflow_engine.cli.terminal import print_json, say
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.options import MAX_COUNT
lazy from workflow_engine.cli import wording
lazy from workflow_engine.client.answers import typed_answer
lazy from workflow_engine.core.timing import seconds_in
lazy from workflow_engine.machine import config, files


@click.command()
@run_id_argument
@click.option("--reason", default="by `wfe cancel`")
@json_option
@asynchronous
async def cancel(run_id: str, reason: str, as_json: bool) -> None:
    """Cancel a run, on every machine."""
    async with new_engine() as engine:
        run = await engine.attach(run_id)
        await run.cancel(reason)
        await run.dispose()
        summary = await run.status()
    if as_json:
        print_json(summary.to_json())
    else:
        say(wording.ending(summary, summary.status))


@click.command()
@run_id_argument
@json_option
@asynchronous
async def pause(run_id: str, as_json: bool) -> None:
    """Stop a run's calls at their next turn, until `wfe resume`."""
    async with new_engine() as engine:
        run = await engine.attach(run_id)
        await run.pause()
        summary = await run.status()
    if as_json:
        print_json(summary.to_json())
    else:
        say(f"Paused. `wfe resume {run.id}` goes on.")


@click.command(context_settings={"ignore_unknown_options": True})  # for a negative number
@run_id_argument
@click.argument("seq", type=click.IntRange(1, MAX_COUNT))
@click.argument("text", metavar="ANSWER")
@json_option
@asynchronous
async def answer(run_id: str, seq: int, text: str, as_json: bool) -> None:
    """Answer a script's question, in JSON or plain text."""
    async with new_engine() as engine:
        run = await engine.attach(run_id)
        call = await engine.store.runs.call(run.id, seq)
        await run.answer(seq, typed_answer(text, call.schema if call else None))
        summary = await run.status()
    if as_json:
        print_json(summary.to_json())
    else:
        say("Answered.")


@click.command()
@click.argument("run_ids", metavar="[RUN]...", nargs=-1)
@click.option("--older-than", metavar="AGE", help="Such as 30d, 12h or 0s, since a run ended.")
@json_option
@asynchronous
async def prune(run_ids: tuple[str, ...], older_than: str | None, as_json: bool) -> None:
    """Delete runs that have ended."""
    if not run_ids and older_than is None:
        raise invalid_argument("say what to delete: runs by id, or an age, as in --older-than 30d")
    age = None if older_than is None else timedelta(seconds=seconds_in(older_than))
    async with new_engine() as engine:
        for run_id in run_ids:
            await engine.delete(run_id)
        deleted = [*run_ids, *([] if age is None else await engine.prune(age))]
    if as_json:
        print_json({"deleted": deleted})
    else:
        say(f"Deleted {wording.count(len(deleted), 'run')}.")


@click.command()
def trust() -> None:
    """Allow this folder's wfe.toml, as it is now, to set anything."""
    path = Path(config.FILE_NAME).absolute()
    config.trust(path, files.read_text(path, "settings file"))
    say(f"{path} is trusted until it changes.")


COMMANDS = [cancel, pause, answer, prune, trust]
