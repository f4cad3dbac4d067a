"""Events, counts and times in words."""

from datetime import datetime

from workflow_engine.cli.terminal import one_line
from workflow_engine.client.reports import RunReport
from workflow_engine.core import events
from workflow_engine.core.results import Totals, exit_words
from workflow_engine.core.workspaces import Changes, FolderWorkspace, GitWorkspace


def event_line(event: events.Event) -> str:
    match event:
        case events.Start():
            return f"run {event.run_id}: {one_line(event.meta.name)}; {workspace_line(event)}"
        case events.PhaseChange():
            return f"phase: {one_line(event.title)}"
        case events.Log():
            return f"log: {event.message}"
        case events.AgentStart():
            return f"#{event.seq} started: {one_line(event.label)}"
        case events.AgentRetry():
            return f"#{event.seq} attempt {event.attempt}, since {one_line(event.reason)}"
        case events.AgentEnd():
            cause = f": {one_line(event.error, 400)}" if event.error else ""
            cause = f"; its edits are on {event.branch}" if event.branch else cause
            outcome = exit_words(event.exit_code) or event.outcome
            if event.reused:
                outcome = f"reused, {outcome}" if event.exit_code else "reused"
            return f"#{event.seq} {outcome}: {one_line(event.label)}{cause}"
        case events.End():
            return ending(event, event.stop_reason)


def ending(totals: Totals, status: str) -> str:
    parts = [count(totals.agents_started, "agent")]
    if totals.repositories:
        parts = totals.repository_problems() or [_repositories(totals.repositories)]
    elif totals.agents_failed:
        parts.append(f"{totals.agents_failed:,} failed")
    if totals.items_dropped:
        parts.append(f"{count(totals.items_dropped, 'item')} dropped")
    status += " (dry run)" if totals.dry_run else ""
    line = f"{status}: {', '.join(filter(None, [*parts, str(totals.usage)]))}"
    return "\n".join(filter(None, [line, totals.error, _edits(totals.changes)]))


def workspace_line(run: events.Start | RunReport) -> str:
    """Describes where a run works, and with which tools."""
    if run.dry_run:
        return "a dry run, with no model, command or edit"
    tools = ", ".join([*["read"] * bool(run.workspace), *run.rights]) or "none"
    if run.repositories:
        return f"{_repositories(run.repositories)}; tools: {', '.join(['read', *run.rights])}"
    match run.workspace:
        case GitWorkspace(url=url, base=base):
            return f"workspace {url} at {base[:12]}; tools: {tools}"
        case FolderWorkspace(path=path):
            return f"workspace {path}; tools: {tools}"
        case None:
            return f"no workspace; tools: {tools}"


def _edits(changes: Changes | None) -> str:
    if changes is None:
        return ""
    lines = [
        changes.branch and f"branch {changes.branch}: {changes.diffstat}",
        changes.fast_forwarded and f"{changes.fast_forwarded} is now at {changes.commit[:12]}",
        changes.pull_request and f"pull request {one_line(changes.pull_request, 400)}",
        changes.problem,
    ]
    return "\n".join(filter(None, lines))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _repositories(number: int) -> str:
    return f"{number:,} {'repository' if number == 1 else 'repositories'}"


def duration(milliseconds: float) -> str:
    seconds = max(milliseconds, 0) / 1000
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def moment(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds / 1000):%Y-%m-%d %H:%M:%S}"
