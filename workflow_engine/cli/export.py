"""`wfe export`: a run's answers as JSON Lines or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable

import click

from workflow_engine.cli.shared import asynchronous, new_engine, run_id_argument
from workflow_engine.cli.terminal import flush, print_json, print_value, say
from workflow_engine.core.errors import invalid_argument
lazy from workflow_engine.client.rows import Row

_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")


@click.command()
@run_id_argument
@click.option("--phase", metavar="P", help="Only the calls of this phase.")
@click.option("--follow", is_flag=True, help="Go on printing calls as they end.")
@click.option("--format", "format_name", type=click.Choice(["jsonl", "csv"]), default="jsonl")
@click.option("--bom", is_flag=True, help="Mark the CSV as UTF-8, which Excel needs.")
@asynchronous
async def export(run_id: str, phase: str | None, follow: bool, format_name: str, bom: bool) -> None:
    """Print a row for each call that has ended, also while the run is going."""
    if bom and format_name != "csv":
        raise invalid_argument("--bom is for CSV; add --format csv")
    async with new_engine() as engine:
        run = await engine.attach(run_id)
        summary = await run.status()
        if format_name == "csv":
            print_value("\ufeff" * bom + csv_line(Row.__dataclass_fields__))
        is_empty = True
        async for row in run.export(phase=phase, follow=follow):
            is_empty = False
            if format_name == "csv":
                print_value(csv_line(row.to_json().values()))
            else:
                print_json(row.to_json())
            if follow:
                flush()
    if is_empty and phase is not None:
        say(f"No call of the phase {phase!r} has ended; `wfe show {run.id}` lists the phases.")
    if not (follow or summary.settled):
        say(f"Run {run.id} is still {summary.status}; --follow waits for the other rows.")


def csv_line(values: Iterable[object]) -> str:
    """Returns one row, without its line ending."""
    line = io.StringIO()
    csv.writer(line).writerow(map(_cell, values))
    return line.getvalue().removesuffix("\r\n")


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run this as a formula, and a model or a row's author wrote it.
    return f"'{value}" if _FORMULA.match(value) else value


COMMANDS = [export]
