"""Opens a run's pull request, and checks beforehand that this will be possible."""

from collections.abc import Sequence

from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.settings import Settings
from workflow_engine.core.workers import Capabilities
from workflow_engine.core.workspaces import GitWorkspace


async def check_pull_request(
    config: RunConfig, settings: Settings, workers: Sequence[Capabilities]
) -> None:
    """Refuses a run with `--pr` that could not end in one. `workers` are those that run scripts."""
    if not (isinstance(config.workspace, GitWorkspace) and config.workspace.writable):
        raise invalid_argument("--pr needs a git workspace and --allow write")
