"""Opens a run's pull request, and checks beforehand that this will be possible."""

import logging

from workflow_engine.core.addresses import on_network
from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
from workflow_engine.core.events import AgentEnd
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import Changes, GitWorkspace
from workflow_engine.store.entries import CallEnded, ItemDropped
from workflow_engine.store.records import RunOutcome, RunRecord
from workflow_engine.store.runs import RunStore
from workflow_engine.workspace.forges import ForgeError, connect_forge
from workflow_engine.workspace.forges.description import PullRequestText

logger = logging.getLogger(__name__)


async def check_pull_request(config: RunConfig, settings: Settings) -> None:
    """Refuses a run with `--pr` that could not end in one."""
    workspace = config.workspace
    if not (isinstance(workspace, GitWorkspace) and workspace.writable):
        raise invalid_argument("--pr needs a git workspace and --allow write")
    if not on_network(workspace.url):
        raise invalid_argument(
            f"--pr needs a remote on GitHub, GitLab or Gitea, and {workspace.url} is a folder; "
            "name one with --workspace URL"
        )
    # A fleet's tokens belong to its workers, which make this check themselves.
    if not settings.redis_url and (refusal := await forge_refusal(config, settings)):
        raise WorkflowError(ErrorCode.SETTINGS_INVALID, refusal)


async def stop_unless_forge_is_usable(
    runs: RunStore, settings: Settings, record: RunRecord, config: RunConfig
) -> None:
    """Stops a run before its first call, if this worker could not open its pull request."""
    is_new = not (record.agents_started or record.stop_reason)
    if config.pr and is_new and (refusal := await forge_refusal(config, settings)):
        code = ErrorCode.SETTINGS_INVALID
        outcome = RunOutcome(stop_reason="error", error=refusal, error_code=code)
        await runs.stop(record.run_id, outcome)


async def add_pull_request(
    runs: RunStore, settings: Settings, record: RunRecord, changes: Changes
) -> None:
    """Opens or updates a completed run's pull request, and notes it or the trouble in `changes`."""
    config = await runs.config(record.run_id)
    if not (config.pr and isinstance(workspace := config.workspace, GitWorkspace)):
        return
    if not (branch := changes.fast_forwarded if workspace.branch else changes.branch):
        return  # `changes.problem` says why the branch lacks the edits.
    purpose = (await runs.meta(record.run_id)).description
    text = PullRequestText(record, purpose, changes, await _failures(runs, record), settings)
    try:
        async with connect_forge(workspace.url, settings) as forge:
            target = await forge.target_for(config.start_ref)
            pull = await forge.propose(branch, target, text.title, text.body)
    except Exception as error:  # The edits are published, so the run must end whatever this is.
        if not isinstance(error, ForgeError):
            logger.exception("run %s: its pull request failed", record.run_id)
        cause = error if isinstance(error, ForgeError) else type(error).__name__
        _note(changes, f"the pull request for {branch} was not opened or updated: {cause}")
        return
    changes.pull_request = pull.url
    if pull.state == "closed":
        _note(
            changes,
            f"the pull request for {branch} was closed, and is left so; "
            "reopen it to review these edits, or use another --branch",
        )


async def forge_refusal(config: RunConfig, settings: Settings) -> str | None:
    if not isinstance(workspace := config.workspace, GitWorkspace):  # a dry run
        return None
    try:
        async with connect_forge(workspace.url, settings) as forge:
            await forge.check_token()
            if workspace.branch == await forge.target_for(config.start_ref):
                return (
                    f"--pr cannot open a pull request from {workspace.branch} to itself; "
                    "give --branch another name"
                )
    except ForgeError as error:
        return f"--pr cannot open a pull request for {workspace.url}: {error}"
    return None


async def _failures(runs: RunStore, record: RunRecord) -> list[str]:
    """Returns a line for each call that failed, and for each item that was dropped."""
    lines = []
    if record.agents_failed or record.items_dropped:
        async for entry in runs.entries(record.run_id):
            if isinstance(entry, CallEnded) and entry.outcome == "failed":
                end = AgentEnd.model_validate_json(entry.text)
                lines.append(f"{end.label}: {end.error}")
            elif isinstance(entry, ItemDropped):
                lines.append(f"dropped: {entry.reason}")
    return lines


def _note(changes: Changes, problem: str) -> None:
    changes.problem = "; ".join(filter(None, [changes.problem, problem]))
