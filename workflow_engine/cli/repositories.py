"""The table of a run's repositories."""

from workflow_engine.cli.terminal import format_table, one_line
from workflow_engine.core.repositories import Child
from workflow_engine.core.results import RunSummary

_HEADING = ["REPOSITORY", "RUN", "STATE", "PULL REQUEST", "NOTE"]
_MAX_CELL = 300


def repository_table(children: list[Child]) -> str:
    rows = [[child.workspace, *_cells(child.run)] for child in children]
    return format_table([_HEADING, *([one_line(cell, _MAX_CELL) for cell in row] for row in rows)])


def _cells(run: RunSummary | None) -> list[str]:
    if run is None:
        return ["", "not started", "", ""]
    state = "in part" if run.problems and run.status == "completed" else run.status
    note, changes = "; ".join(filter(None, [run.error or run.holdup, *run.problems])), run.changes
    if changes and not note:
        note = f"{changes.fast_forwarded or changes.branch}: {changes.diffstat}"
    return [run.run_id, state, (changes and changes.pull_request) or "", note]
